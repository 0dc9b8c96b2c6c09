"""A search and its confirmation, for importances and for LIN-FID. A study outlives its audit, for follow-ups."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from fidjax import runtime
from fidjax.confirmation.adjust import adjusted, permutation_maxima, shortlist
from fidjax.confirmation.details import Shown
from fidjax.confirmation.estimates import estimates, subgroup_sums
from fidjax.confirmation.regression import held_out_coefficients
from fidjax.confirmation.verdicts import impact_factor, with_impact, with_verdicts
from fidjax.encoding.profiles import Kinds
from fidjax.encoding.subgroups import Subgroup
from fidjax.errors import InputError, listed
from fidjax.notices import note, step
from fidjax.searches.choose import search_columns
from fidjax.searches.linear import NOT_IDENTIFIED, search_linear
from fidjax.searches.options import Options
from fidjax.searches.problems import Space
from fidjax.tables.frames import is_number
from fidjax.tables.parts import Parts, Rows
from fidjax.tallies.curves import Axis, fit_curves
from fidjax.tallies.grams import Regression, solve_gram, unpacked
from fidjax.tallies.importances import MEASURES, Measurer
from fidjax.tallies.tally import Summer, tally, tally_parts

Numbers = Int[np.ndarray, "n"]
_OVERFIT = 3.0
"""Standard errors that a search gains on training rows from noise alone, roughly."""


class Study(ABC):
    names: list[Any]
    weight: Float[np.ndarray, "features"]
    """Turns a feature's impact into a share of the model's total importance."""
    shown: Shown

    def __init__(self, parts: Parts, kinds: Kinds, options: Options, summer: Summer, cell_bytes: int) -> None:
        self.parts, self.kinds, self.options, self.runtime = parts, kinds, options, runtime.current()
        self.tallied = tally_parts(parts, kinds, summer, cell_bytes)
        if weightless := parts.count - self.tallied.rows(False) - self.tallied.rows(True):
            note(f"{weightless:,} rows have the weight 0, and count in no figure.")
        self.tallied.train.profiles.check()
        self.space = Space(self.tallied.train.profiles, self.tallied.train.mass)

    @abstractmethod
    def search(self, options: Options) -> tuple[pd.DataFrame, list[Subgroup | None]]:
        """Training figures, a row for each feature × measure × band × direction."""

    @abstractmethod
    def estimate(
        self, subgroups: Sequence[Any], measure: Numbers, feature: Numbers, on: tuple[Parts, Kinds] | None = None
    ) -> pd.DataFrame:
        """Held-out figures, on the study's own parts or `on` others."""

    def maxima(self, subgroups: list[Any], measure: Numbers, feature: Numbers) -> np.ndarray | None:
        return None

    def labels(self, each: int) -> tuple[pd.DataFrame, Numbers, Numbers]:
        """Each feature × measure, `each` times: their names, and the numbers of the measure and the feature."""
        feature, place, _ = np.indices((len(self.names), len(self.options.measures), each)).reshape(3, -1)
        measure = np.array(self.options.measures)[place]
        names = pd.Series(self.names, dtype=object).to_numpy()[feature]
        return (
            pd.DataFrame({"feature": pd.Series(names, dtype=object), "measure": np.array(MEASURES)[measure]}),
            measure,
            feature,
        )

    def run(self, options: Options) -> tuple[pd.DataFrame, list[Subgroup | None]]:
        found, subgroups = self.search(options)
        table, measure, feature = self.labels(2 * len(options.bands))
        table = table.join(found).assign(subgroup=[None if one is None else str(one) for one in subgroups])
        ok = np.flatnonzero(table["status"] == "ok")
        with step("Confirming"):
            held = self.estimate([subgroups[at] for at in ok], measure[ok], feature[ok])
            table = with_impact(table.join(held.set_axis(ok)), self.weight[feature])
            reach = table["direction"] * table["train_fid"] * impact_factor(table["train_size"])
            promise = (reach - _OVERFIT * table["spread"] / self.tallied.train.rows**0.5) * self.weight[feature]
            chosen = shortlist(table, promise)
            at = chosen.to_numpy()
            table["p_adjusted"] = adjusted(
                table, chosen, self.maxima([subgroups[k] for k in at], measure[at], feature[at])
            )
        return with_verdicts(table, subgroups, self.space, options.alpha, options.negligible), subgroups


def _weights(importance: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Importances add in quadrature, and so does an impact, which is a standard deviation."""
    return scale / max(float(np.linalg.norm(importance * scale)), 1e-300)


class ImportanceStudy(Study):
    def __init__(
        self,
        parts: Parts,
        kinds: Kinds,
        options: Options,
        names: list[Any],
        info: dict[str, Any],
        sample: Rows | None,
        categorical: Any,
    ) -> None:
        """`sample` has the features' values, where they are known."""
        if sample is None and options.part == "use":
            raise InputError("part='use' needs the features' values. Give them as features (--data).")
        self.names = names
        axes = None if sample is None else {name: Axis.of(sample.features[name], name in categorical) for name in names}
        self.measurer = measurer = Measurer.of(parts, names, axes, options.part == "use")
        super().__init__(parts, kinds, options, measurer, measurer.cell_bytes)
        train = self.tallied.train
        sums = train.sums["sums"][:, 0].sum(0) + (train.sums["values"].sum(0) if measurer.use_only else 0)
        self.importance = np.abs(sums[1] / train.mass.sum() + measurer.centre[1])
        scale = np.ones(len(names))
        if info.get("notion") == "grad" and sample is not None:
            scale = np.nan_to_num([c.std() if is_number(c := sample.features[name]) else 1.0 for name in names])
        elif info.get("notion") == "grad":
            note("Without the features' values, gradients in different units are ranked as if they had one.")
        self.weight = _weights(self.importance, scale)
        self.noise = np.array([info.get("noise", {}).get(str(name), 0.0) for name in names])
        self.shown = Shown(axes, measurer.pictured, True, -np.inf if measurer.use_only else 0)

    def search(self, options: Options) -> tuple[pd.DataFrame, list[Subgroup | None]]:
        _, measure, feature = self.labels(1)
        sums = self.tallied.train.sums["sums"][:, 0][:, measure, feature]
        sums /= self.tallied.train.mass.sum()
        offsets = self.measurer.offset[measure, feature]
        return search_columns(self.space, sums, offsets, self.importance[feature], options)

    def _sums(self, subgroups: Sequence[Any], measure: Numbers, feature: Numbers, on: Any = None) -> np.ndarray:
        members, measurer = [subgroup.members for subgroup in subgroups], self.measurer
        if on is None and self.tallied.held is not None:
            return subgroup_sums(self.tallied.held, members, measure, feature)
        parts, kinds = on or (self.parts, self.kinds)

        def one(rows: Rows) -> np.ndarray:
            return subgroup_sums(tally(rows.where(rows.held), kinds, measurer)[1], members, measure, feature)

        return parts.reduce(one, np.add, "Measuring subgroups")

    def estimate(
        self, subgroups: Sequence[Any], measure: Numbers, feature: Numbers, on: tuple[Parts, Kinds] | None = None
    ) -> pd.DataFrame:
        sums = self._sums(subgroups, measure, feature, on)
        table = estimates(sums, self.measurer.offset[measure, feature], self.noise[feature])
        return table if self.measurer.curves else table.assign(fid_values=np.nan)

    def maxima(self, subgroups: list[Any], measure: Numbers, feature: Numbers) -> np.ndarray | None:
        if self.tallied.held is None:
            return None
        tests = list(zip(subgroups, measure.tolist(), feature.tolist(), strict=True))
        return permutation_maxima(
            self.parts, self.tallied, self.measurer, tests, self._sums(subgroups, measure, feature)
        )


class LinearStudy(Study):
    def __init__(self, parts: Parts, kinds: Kinds, options: Options, regression: Regression, sample: Rows) -> None:
        if options.method != "best" or options.measure == "magnitude" or options.part != "all":
            raise InputError("LIN-FID has its own search, of signed coefficients. Leave out method, measure and part.")
        super().__init__(parts, kinds, replace(options, measure="signed"), regression, regression.cell_bytes)
        self.regression, self.names = regression, regression.names
        _, (beta,), (identified,) = solve_gram(unpacked(self.tallied.train.sums["grams"].sum(0, keepdims=True)))
        self.beta = beta
        if options.linear.crisp and (
            unknown := [name for name, known in zip(self.names, identified, strict=False) if not known]
        ):
            note(
                f"{listed(unknown)}: {NOT_IDENTIFIED}, since these columns are constant or add up to others. Give "
                "a full one-hot block as one text column, or leave one of its columns out."
            )
        self.weight = _weights(beta[:-1] * regression.units, 1 / regression.units)
        standard = regression.frame(regression.matrix(sample)[0])
        axes = {name: Axis.of(column, False) for name, column in standard.items()}

        def view(rows: Rows) -> tuple[pd.DataFrame, Any]:
            matrix, weights = regression.matrix(rows)
            residual = np.where(weights > 0, matrix @ np.append(-beta, 1), 0)
            return regression.frame(matrix), lambda _: residual[:, None]

        self.curves = fit_curves(parts, axes, view)

        def pictured(rows: Rows, number: int) -> tuple[pd.Series, np.ndarray, np.ndarray]:
            """The partial residual, whose slope against the feature is its coefficient."""
            matrix, weights = regression.matrix(rows)
            partial = (matrix @ np.append(-beta, 1) + beta[number] * matrix[:, number]) * regression.spread[-1]
            values = pd.Series(matrix[:, number] * regression.spread[number] + regression.centre[number])
            return values, np.where(weights > 0, partial, np.nan), matrix[:, :0]

        scaled = zip(axes.items(), regression.spread, regression.centre, strict=False)
        self.shown = Shown({n: Axis(np.asarray(axis.knots) * s + c) for (n, axis), s, c in scaled}, pictured, False)

    def search(self, options: Options) -> tuple[pd.DataFrame, list[Subgroup | None]]:
        found = search_linear(self.space, self.tallied.train, self.regression, options)
        self.traces = found.traces
        units = np.repeat(self.regression.units, 2 * len(options.bands))
        return found.table.assign(train_fid=found.table["train_fid"] * units), found.subgroups

    def estimate(
        self, subgroups: Sequence[Any], measure: Numbers, feature: Numbers, on: tuple[Parts, Kinds] | None = None
    ) -> pd.DataFrame:
        parts, kinds = on or (self.parts, self.kinds)
        train, settings = self.tallied.train, self.options.linear
        ridge = None if settings.crisp else settings.ridge * train.mass.sum() / train.rows
        pieces = runtime.spans(len(feature), 2 * self.regression.cell_bytes) or [slice(0, 0)]
        table = pd.concat(
            [
                held_out_coefficients(parts, self.regression, self.curves, kinds, subgroups[s], feature[s], ridge)
                for s in pieces
            ],
            ignore_index=True,
        )
        scaled = ["population", "fid", "error", "ci_low", "ci_high", "fid_values"]
        table[scaled] = table[scaled].mul(self.regression.units[feature], axis=0)
        spread = table["error"] * impact_factor(table["size"]) * self.tallied.rows(True) ** 0.5
        return table.assign(in_subgroup=table["population"] + table["fid"], spread=spread, spread_inside=np.nan)
