"""Hold an intervention against a control, on the held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax.api.audit_result import Audit
from fidjax.checks.importances import ImportanceCheck
from fidjax.checks.protocol import Tests
from fidjax.encoding.memberships import Membership
from fidjax.encoding.profiles import Profiles
from fidjax.encoding.table import Part
from fidjax.engine.chunks import Statistic
from fidjax.engine.sums import plain_scores
from fidjax.errors import InputError
from fidjax.followup.choice import ChosenSubgroup, single
from fidjax.followup.fairness import scoring_of
from fidjax.inference.contrasts import Contrast
from fidjax.inference.measure import Measured, measure
from fidjax.inference.metrics import paired_interval, with_limits
from fidjax.models.fitting import seeded_copy
from fidjax.models.model import Model
from fidjax.pipeline.confirm import estimate
from fidjax.pipeline.explain import explainer_of, settings_like
from fidjax.pipeline.modelling import refit_model
from fidjax.pipeline.run import Run
from fidjax.tables.parts import View
from fidjax.tables.rows import Rows
from fidjax.types import Column

_SIDES = "subgroup", "everyone", "others"


@dataclass(frozen=True)
class _Sides:
    """The memberships of `_SIDES`, as `measure` takes them."""

    subgroup: Membership

    def __len__(self) -> int:
        return len(_SIDES)

    def members(self, profiles: Profiles) -> Float[np.ndarray, "sides cells"]:
        inside = self.subgroup.members(profiles)
        return np.array([inside, np.ones(len(inside)), 1 - inside])


class _Sums(NamedTuple):
    """Each is for the three sides."""

    metrics: dict[str, Measured]
    """By heading."""
    paired: Measured
    importance: Measured | None
    """Of its paired differences."""


@dataclass(frozen=True)
class Trial:
    run: Run
    choice: ChosenSubgroup
    column: int | None
    """The importance that is followed, among the check's labels."""

    @classmethod
    def of(cls, audit: Audit, given: int | Column) -> "Trial":
        audit, given = single(audit, given)
        choice, run = ChosenSubgroup.of(audit, given), audit.run
        if (
            run.prepared.model is None
            or not run.explained.importances
            or not isinstance(run.tallied.check, ImportanceCheck)
        ):
            raise InputError(
                "An intervention needs a model and its importances. Use fidjax.audit with shap, lime or grad."
            )
        scoring_of(run)
        if run.options.part == "use":
            raise InputError("The use part is defined by the first model. Intervene on an audit with part='all'.")
        if not hasattr(run.prepared.model.raw, "fit"):
            raise InputError("This model cannot be fitted again. Audit an estimator that has a fit method.")
        if choice.id is None and (choice.members(run.prepared.fitted.features.sample) % 1).any():
            raise InputError("An intervention needs each row inside the subgroup or outside it. Give True or False.")
        return cls(run, choice, None if choice.id is None else run.column_of(choice.id))

    @property
    def training(self) -> Rows:
        return self.run.prepared.fitted.features.sample

    @property
    def is_inside(self) -> Callable[[Rows], np.ndarray]:
        choice = self.choice  # not self: the run must not travel to a worker
        return lambda rows: choice.members(rows) > 0.5

    def fitted_on(self, rows: Rows) -> Model:
        """Every fit has the same seed, so that two differ only by their rows."""
        features, model, settings = self.run.prepared.fitted
        return refit_model(replace(model, raw=seeded_copy(model.raw, settings.seed)), features, rows)

    def decided_by(self, model: Model, inputs: View | None = None, only_inside: bool = False) -> View:
        """Gives rows that model's predictions and importances. `inputs` changes what it is shown."""
        (features, _, settings), is_inside = self.run.prepared.fitted, self.is_inside
        settings, count = settings_like(self.run.explained, settings), self.run.tallied.counts.held_out
        explainer = None if self.column is None else explainer_of(model, features, settings, count)

        def decided(rows: Rows) -> Rows:
            importances, predicted = np.array(rows.importances, float), rows.predicted.copy()
            if (chosen := is_inside(rows) if only_inside else np.ones(len(rows), bool)).any():
                shown = (inputs(rows) if inputs else rows).where(chosen)
                predicted[chosen] = np.column_stack(model.predictions(shown.features))
                if explainer is not None:
                    importances[chosen] = explainer(shown)[rows.importances.columns]
            table = pd.DataFrame(importances, rows.importances.index, rows.importances.columns)
            return replace(rows.with_importances(table), predicted=predicted)

        return decided

    def _encoded(self, view: View) -> Callable[[Part], Part]:
        encoder, marked = self.run.tallied.encoder, self.choice.marked
        return lambda part: marked(encoder(view(part.rows)))

    def _sums(self, views: dict[str, View]) -> _Sums:
        column, scoring, sides = self.column, scoring_of(self.run), _Sides(self.choice.subgroup)
        pictured = self.run.tallied.display.pictured
        encoded = {heading: self._encoded(view) for heading, view in views.items()}

        def of_part(part: Part) -> _Sums:
            parts = {heading: view(part) for heading, view in encoded.items()}
            after, control = parts["after"], parts["control"]
            metrics = {heading: scoring.measure(one, sides) for heading, one in parts.items()}
            paired = scoring.measure_paired(after, control, sides)
            if column is None:
                return _Sums(metrics, paired, None)
            changes = pictured(after, np.array([column])).quantity - pictured(control, np.array([column])).quantity
            return _Sums(metrics, paired, measure(after, Statistic(plain_scores, changes), sides))

        return self.run.tallied.held_out.total(of_part)

    def _table(self, measured: Measured, view: View) -> pd.DataFrame:
        table, _, others = scoring_of(self.run).metric_tables(measured)
        table[with_limits("others")] = others[with_limits("subgroup")]
        if self.column is not None:
            tallied, tests = self.run.tallied, Tests([self.choice.subgroup], np.array([self.column]))
            figures = estimate(tallied, tallied.held_out.viewed(self._encoded(view)), tests).iloc[0]
            means, fid = figures[["in_subgroup", "population", "fid"]], figures[["fid", "ci_low", "ci_high"]]
            table.loc["importance", ["subgroup", "everyone", "difference"]] = means.to_numpy()
            table.loc["FID", with_limits("subgroup")] = fid.to_numpy()
        return table

    @np.errstate(invalid="ignore", divide="ignore")
    def results(self, after: View, control: View) -> pd.DataFrame:
        views: dict[str, View] = {"before": lambda rows: rows, "after": after, "control": control}
        sums = self._sums(views)
        tables = {heading: self._table(sums.metrics[heading], view) for heading, view in views.items()}
        effect = tables["after"] - tables["control"]
        paired = scoring_of(self.run).paired_limits(sums.paired.inside, sums.metrics["control"].inside)
        changes = sums.importance.inside.take(slice(None), 0) if sums.importance else None
        if changes is not None:
            paired["importance"] = paired_interval(changes)
        for at, side in enumerate(_SIDES):
            limits = pd.DataFrame({name: figures[:, at] for name, figures in paired.items()}).T.reindex(effect.index)
            effect[with_limits(side)] = limits.fillna({0: effect[side]}).to_numpy()
        if changes is not None:
            contrast = Contrast(*(changes.take(_SIDES.index(side)) for side in ("subgroup", "others")))
            fid = contrast.difference.scaled(1 - contrast.size)
            effect.loc["FID", with_limits("subgroup")] = fid.value + fid.half_width * np.array([0, -1, 1])
        return pd.concat(tables | {"effect": effect}, axis=1)
