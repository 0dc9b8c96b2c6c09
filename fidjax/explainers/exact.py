"""The exact ways to SHAP values: a model's trees, its library's own contributions, and its slopes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from fidjax import runtime
from fidjax.explainers.placing import Values
from fidjax.explainers.trees.values import Planned, TreeShap
from fidjax.models.model import Batch
from fidjax.models.trees import Trees
from fidjax.notices import note
from fidjax.tables.frames import dense
from fidjax.types import ModelInput

TOLERANCE = 2e-5
"""How far a row's values may miss its output, as a share of how far the output can lie from its middle."""
_SLOW_SECONDS = 1800
_PREDICTION_SECONDS = 5e-9
"""For one row and one level of a tree, as `trees.plan` counts its costs."""

Pieces = Callable[[ModelInput], Values]


class Exact(NamedTuple):
    """A method for the columns that the last estimator sees."""

    name: str
    pieces: Pieces
    base: float
    """With it, a row's values add up to the output, less any offset."""
    tolerance: float
    """Beyond the rounding of the model's own sum."""
    again: Pieces | None = None
    """More slowly and more accurately."""
    is_light: bool = False
    """Whether its kernel is so quick that a device would mostly wait for one thread of the host."""


def leeway(batch: Batch) -> float:
    """For the rounding of the model's own sum."""
    adapter = batch.model.adapter
    return 4 * adapter.rounding * np.sqrt(adapter.tree_count + 16) * float(np.abs(batch.output).max())


def _constant(probe: Batch, totals: Float[np.ndarray, "rows"], tolerance: float) -> float | None:
    """What the model's output has beyond these totals. None if that is not the same for all rows."""
    gaps = probe.output - probe.offset - totals
    return float(np.median(gaps)) if np.ptp(gaps) <= tolerance + 2 * leeway(probe) else None


def _note_mismatch(probe: Batch) -> None:
    note(
        f"The trees of {probe.model.adapter.name} do not add up to its own predictions, so it is explained through "
        "those, which is slower."
    )


def _is_too_slow(planned: Planned, trees: Trees, background: Batch, rows: int) -> bool:
    """Each leaf of a deep tree meets every row and background row, which can take far longer than predictions do."""
    predictions = 2 * len(trees.forest.cuts) * max(len(background.frame), 100) * rows
    by_permutation = _PREDICTION_SECONDS * predictions * len(trees.forest.roots) * len(planned.paths.levels)
    if planned.plan.seconds <= max(_SLOW_SECONDS, by_permutation):
        return False
    hours = f"{planned.plan.seconds / 3600:.1f} {'core-hours' if runtime.current().on_cpu else 'hours'}"
    note(
        f"Exact values of such deep trees against this background would take about {hours}, "
        "so they are estimated by permutation. With fewer background rows, or none, they are exact."
    )
    return True


def by_trees(probe: Batch, background: Batch | None, rows: int) -> Exact | None:
    """For about this many rows in all."""
    model = probe.model
    if not model.sums_trees or (trees := model.adapter.trees(model.selection.column)) is None:
        return None
    if background is not None and trees.has_combinations:
        note("The model splits on combinations of columns, so its values against a background are estimated.")
        return None
    lowest, highest = trees.forest.leaf_ranges()
    tolerance = TOLERANCE * float((highest - lowest).sum()) / 2
    if (constant := _constant(probe, trees.forest.totals(trees.codes(probe.inputs)), tolerance)) is None:
        _note_mismatch(probe)
        return None
    planned = Planned.of(trees.forest, None if background is None else trees.codes(background.inputs), rows)
    if planned is None or (background is not None and _is_too_slow(planned, trees, background, rows)):
        return None
    shap = TreeShap(planned)

    def credited(values: Values) -> Values:
        return values if trees.credit is None else np.asarray(values, float) @ trees.credit

    how = "path-dependent" if background is None else f"interventional, {len(background.frame):,} background rows"
    return Exact(
        name=f"tree SHAP ({how})",
        pieces=lambda rows: credited(shap(trees.codes(rows))),
        base=constant + planned.mean,
        tolerance=tolerance,
        again=lambda rows: credited(shap.exactly(trees.codes(rows))),
        is_light=shap.walker is None,
    )


def by_library(probe: Batch) -> Exact | None:
    model = probe.model
    if model.adapter.library is None or not model.sums_trees:
        return None

    def pieces(rows: ModelInput) -> Float[np.ndarray, "rows pieces"]:
        with model.running():
            return model.selection.pick(model.adapter.contributions(rows))[:, :-1]

    few = Batch(model, probe.frame.iloc[:4])
    values = pieces(few.inputs)
    tolerance = 5 * TOLERANCE * float(np.abs(values).sum(1).max() + np.ptp(probe.output - probe.offset))
    if (base := _constant(few, values.sum(1), tolerance)) is None:
        return None
    return Exact(f"tree SHAP (path-dependent, by {model.adapter.library})", pieces, base, tolerance)


def _filled(rows: ModelInput) -> Float[np.ndarray, "rows pieces"]:
    """A linear booster adds nothing for a missing value."""
    return np.nan_to_num(dense(rows))


def by_slopes(probe: Batch, background: Batch) -> Exact | None:
    model = probe.model
    if model.selection.output not in ("value", "margin") or (coefficients := model.adapter.slopes()) is None:
        return None
    totals = [_filled(batch.inputs).sum(0) for batch in model.batches(background.frame)]
    slopes, mean = model.selection.pick(coefficients), np.sum(totals, 0) / len(background.frame)
    # A link shows only between rows that differ, and either of the two may have just one.
    batches = probe, Batch(model, background.frame.iloc[:1])
    terms = np.vstack([(_filled(batch.inputs) - mean) * slopes for batch in batches])
    gaps = np.concatenate([batch.output - batch.offset for batch in batches]) - terms.sum(1)
    # scikit-learn keeps a float32 table in float32.
    tolerance = TOLERANCE * float(
        np.abs(terms).sum(1).max() + np.abs(gaps).max() / 20 + np.abs(mean * slopes).sum() / 20
    )
    if np.ptp(gaps) > tolerance:
        return None
    name = f"linear SHAP (exact, {len(background.frame):,} background rows)"
    return Exact(name, lambda rows: (_filled(rows) - mean) * slopes, float(np.median(gaps)), tolerance)
