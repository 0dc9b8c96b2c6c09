"""Hold an intervention against a control, on the held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from fidjax.api.audit_result import Audit
from fidjax.checks.importances import ImportanceCheck
from fidjax.checks.protocol import Tests
from fidjax.errors import InputError
from fidjax.followup.choice import Choice
from fidjax.followup.fairness import scoring_of
from fidjax.inference.metrics import MetricSums, metric_table
from fidjax.inference.paired import PairedSums, paired_table, row_metrics
from fidjax.inference.rates import Measure
from fidjax.inference.ratios import Contrast, Scores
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


def _with_limits(side: str) -> list[str]:
    return [side, f"{side}_low", f"{side}_high"]


class _Sums(NamedTuple):
    metrics: dict[str, list[MetricSums]]
    """By heading, for the subgroup and for the others."""
    paired: list[dict[str, PairedSums]]
    """For each of `_SIDES`."""
    importance: Contrast | None
    """Of the paired differences."""


@dataclass(frozen=True)
class Trial:
    run: Run
    choice: Choice
    column: int | None
    """The importance that is followed, among the check's labels."""

    @classmethod
    def of(cls, audit: Audit, given: int | Column) -> "Trial":
        choice, run = Choice.of(audit, given), audit.run
        if run.prepared.model is None or not isinstance(run.tallied.check, ImportanceCheck):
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
            if (own := is_inside(rows) if only_inside else np.ones(len(rows), bool)).any():
                shown = (inputs(rows) if inputs else rows).where(own)
                predicted[own] = np.column_stack(model.predictions(shown.features))
                if explainer is not None:
                    importances[own] = explainer(shown)[rows.importances.columns]
            table = pd.DataFrame(importances, rows.importances.index, rows.importances.columns)
            return replace(rows, importances=table, predicted=predicted)

        return decided

    def _sums(self, views: dict[str, View]) -> _Sums:
        choice, column, scoring = self.choice, self.column, scoring_of(self.run)
        values = self.run.tallied.portrait.values

        def measures(rows: Rows) -> dict[str, Measure]:
            found = row_metrics(rows.predictions, scoring.outcome(rows.target), scoring.classifier)
            if column is not None and (quantity := values(rows, column).quantity) is not None:
                found["importance"] = Measure(quantity, np.ones(len(rows), bool))
            return found

        def of_part(rows: Rows) -> _Sums:
            decided, members = {heading: view(rows) for heading, view in views.items()}, choice.members(rows)
            metrics = {
                heading: [scoring.metric_sums(own, side) for side in (members, 1 - members)]
                for heading, own in decided.items()
            }
            after, control = measures(decided["after"]), measures(decided["control"])
            paired = [
                {name: PairedSums.of(after[name], control[name], rows.weights * side, rows.buckets) for name in after}
                for side in (members, 1, 1 - members)
            ]
            if column is None:
                return _Sums(metrics, paired, None)
            changes = Scores.of_mean(after["importance"].values - control["importance"].values)
            return _Sums(metrics, paired, Contrast.of(changes, rows.weights, members > 0.5, rows.buckets))

        return self.run.tallied.held_out.total(of_part)

    def _table(self, sums: list[MetricSums], view: View) -> pd.DataFrame:
        table, others = map(metric_table, sums)
        table[_with_limits("others")] = others[_with_limits("subgroup")]
        if self.column is not None:
            tallied, tests = self.run.tallied, Tests([self.choice.subgroup], np.array([self.column]))
            figures = estimate(tallied, self.choice.among(tallied.held_out.viewed(view)), tests).iloc[0]
            means, fid = figures[["in_subgroup", "population", "fid"]], figures[["fid", "ci_low", "ci_high"]]
            table.loc["importance", ["subgroup", "everyone", "difference"]] = means.to_numpy()
            table.loc["FID", _with_limits("subgroup")] = fid.to_numpy()
        return table

    def results(self, after: View, control: View) -> pd.DataFrame:
        views: dict[str, View] = {"before": lambda rows: rows, "after": after, "control": control}
        sums = self._sums(views)
        tables = {heading: self._table(sums.metrics[heading], view) for heading, view in views.items()}
        effect = tables["after"] - tables["control"]
        for side, paired in zip(_SIDES, sums.paired, strict=True):
            limits = paired_table(paired).reindex(effect.index)
            effect[_with_limits(side)] = limits.fillna({0: effect[side]}).to_numpy()
        if (contrast := sums.importance) is not None:
            fid = contrast.difference.scaled(1 - contrast.size)
            effect.loc["FID", _with_limits("subgroup")] = fid.value + fid.reach * np.array([0, -1, 1])
        return pd.concat(tables | {"effect": effect}, axis=1)
