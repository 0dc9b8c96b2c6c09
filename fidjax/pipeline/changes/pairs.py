"""Two sets of rows that are measured alike: two tables under one model, or two models on one table."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fidjax.checks.changes.questions import LATER, importance_questions, model_questions, table_questions
from fidjax.checks.leads.context import RowCache
from fidjax.checks.leads.question import Question
from fidjax.checks.protocol import NO_IMPORTANCES
from fidjax.errors import InputError, listed
from fidjax.models.model import Model
from fidjax.notices import note
from fidjax.pipeline.changes.align import Common, Version
from fidjax.pipeline.changes.columns import as_decimals
from fidjax.pipeline.explain import Explained, by_notion, is_classifier, settings_like
from fidjax.pipeline.leads.context import additive_features
from fidjax.pipeline.prepare import Prepared
from fidjax.tables.cutting import cut
from fidjax.tables.frames import mix
from fidjax.tables.parts import Parts, View
from fidjax.tables.rows import Rows, uniforms
from fidjax.tables.variants import without_variants
from fidjax.types import Name

TESTED_SHARE = 0.5
"""More than an audit holds out, since a change has the noise of two tables."""
_TRIED_ROWS = 1000


@dataclass(frozen=True)
class TablePair:
    before: Parts
    after: Parts
    """Like `before`, with the same columns, and a split of the comparison's own."""
    common: Common
    """With the columns that these rows have."""
    is_paired: bool
    questions: Callable[[RowCache], list[Question]]
    additive: list[Name]
    """The importances, if they add up to the output."""
    unit: str


@dataclass(frozen=True)
class _Alike:
    """The view that gives both sides the same columns, scale of weights, and split."""

    common: Common
    importances: list[Name]
    mean_weight: float
    is_grouped: bool
    seed: int
    side: int
    """0 for the earlier, and 1 for the later."""
    table: int
    """The same for the table that its rows are of. Two models share one."""

    def _sensitive(self, rows: Rows) -> pd.DataFrame:
        table = without_variants(rows.sensitive.rename(columns=str)[list(self.common.kinds)], self.common.spellings)
        return table.assign(
            **{name: as_decimals(column) for name, column in table.items() if column.dtype == np.float32}
        )

    def _features(self, rows: Rows) -> pd.DataFrame:
        columns = {name: reading(rows.features[name], self.table) for name, reading in self.common.readings.items()}
        if outcome := self.common.outcome:
            columns[self.common.target] = rows.target if outcome.positive else as_decimals(rows.target)
        return pd.DataFrame(columns | {LATER: bool(self.side)}, rows.features.index)

    def __call__(self, rows: Rows) -> Rows:
        rows, common = rows.where(rows.weights > 0), self.common
        absent, groups = rows.features[[]], rows.groups
        if self.is_grouped and not rows.is_grouped:
            groups = mix(rows.positions.astype(np.uint64))[:, None]
        return replace(
            rows,
            groups=groups,
            held=uniforms(rows.keys, self.seed, 7) < TESTED_SHARE,
            weights=rows.weights / self.mean_weight,
            sensitive=self._sensitive(rows),
            features=self._features(rows),
            importances=rows.importances.reindex(columns=self.importances, fill_value=0.0),
            targets=rows.targets.set_axis([common.target], axis=1) if common.outcome else absent,
        )


def _alike(
    prepared: Prepared, common: Common, importances: list[Name], is_grouped: bool, seed: int, *sides: int
) -> View:
    training = prepared.census.training if prepared.census else None
    return _Alike(common, importances, training.mass / training.rows if training else 1.0, is_grouped, seed, *sides)


def _without_predictions(rows: Rows) -> Rows:
    return replace(rows, predicted=np.zeros((len(rows), 0)))


def _only_where_held_out(rows: Rows) -> Rows:
    return replace(rows, predicted=np.where(rows.held[:, None], rows.predicted, np.nan))


def _predicted_by(model: Model) -> View:
    def predicted(rows: Rows) -> Rows:
        return rows.with_predictions(model.predictions(rows.features))

    return predicted


def _unseen(parts: Parts, prepared: Prepared) -> Parts:
    return parts.viewed(_only_where_held_out) if prepared.has_seen_rows else parts


def _can_predict(model: Model, other: Version) -> bool:
    """A note says why not."""
    try:
        if absent := [name for name in model.columns if name not in other.sample]:
            raise InputError(f"It needs {listed(absent)}.")
        model.predictions(other.sample[:_TRIED_ROWS])
    except InputError as error:
        note(f"The model of one audit could not be run on the table of the other. {error}")
        return False
    return True


def _has_importances(version: Version) -> bool:
    return bool(version.explained and version.explained.importances)


def _importances(before: Explained, after: Explained) -> list[Name]:
    """The features of either audit, if they can be compared. One that an audit lacks has the importance 0 there."""
    if not (before.importances and after.importances):
        return []
    earlier, later = ("{notion} in {unit}".format(**version.description) for version in (before, after))
    if earlier != later:
        note(
            f"The importances are not compared: one has {earlier}, the other {later}. Give both one notion and output."
        )
        return []
    return list(dict.fromkeys([*before.importances, *after.importances]))


def _plain_parts(version: Version) -> Parts:
    """With every feature, also those that the default model set aside."""
    request, features = version.prepared.request, version.prepared.features
    parts = cut(replace(request.roles, importances=None), request.split, request.chunk_rows, request.client)
    return parts.viewed(features.groups.with_levels) if features and features.groups.one_hot else parts


def _deployed_model(before: Version, after: Version) -> Model | None:
    """The earlier one, if it is the user's own and can serve as a yardstick."""
    model = before.prepared.model
    if model is None or before.prepared.is_fitted_here or not _can_predict(model, after):
        return None
    if before.has_memorised or (after.has_memorised and _is_same_model(before, after)):
        note("The model was fitted on the rows of one table, so its predictions on the two are not compared.")
        return None
    return model


def _is_same_model(before: Version, after: Version) -> bool:
    """By what they say of some rows of either table."""
    first, second = before.prepared.model, after.prepared.model
    if first is None or second is None:
        return False
    if first.raw is second.raw and (first.deployment, first.selection) == (second.deployment, second.selection):
        return True
    rows = after.sample[:_TRIED_ROWS]
    if set(first.columns) != set(second.columns) or not _can_predict(first, after):
        return False
    return np.array_equal(first.predictions(rows), second.predictions(rows), equal_nan=True)


def two_tables(before: Version, after: Version, common: Common, seed: int) -> TablePair:
    versions, model, names = (before, after), _deployed_model(before, after), list[Name]()
    sides = [_plain_parts(version) for version in versions]
    if model is not None:
        sides = [_unseen(sides[0].viewed(_predicted_by(model)), before.prepared), sides[1].viewed(_predicted_by(model))]
        if after.prepared.request.roles.holdout and (after.prepared.model is None or _is_same_model(before, after)):
            sides[1] = sides[1].viewed(_only_where_held_out)
    elif before.explained and after.explained and not (before.prepared.model or after.prepared.model):
        # Importances that came without their model can only be compared as they are.
        names = _importances(before.explained, after.explained)
        sides = [explained.parts.viewed(_without_predictions) for explained in (before.explained, after.explained)]

    def questions(sample: RowCache) -> list[Question]:
        asked = table_questions(sample)
        if model is not None and before.explained:
            has_classes, has_errors = (
                is_classifier(before.prepared, before.explained),
                sample.context.target is not None,
            )
            asked += model_questions(sample, has_classes, has_errors)
        return asked + importance_questions(sample, is_paired=False)

    is_grouped = any(version.prepared.parts.roles.groups for version in versions)
    earlier, later = (
        sides[at].viewed(_alike(version.prepared, common, names, is_grouped, seed, at, at))
        for at, version in enumerate(versions)
    )
    return TablePair(earlier, later, common, False, questions, *_scale(before, names))


def _scale(before: Version, names: list[Name]) -> tuple[list[Name], str]:
    if before.explained is None:
        return [], ""
    return names if additive_features(before.prepared, before.explained) else [], before.explained.description["unit"]


def _on_other_table(version: Version, other: Version) -> Explained | None:
    """A version's model, explained on the other's rows."""
    (features, model, settings), table = version.prepared.fitted, other.prepared
    if not _can_predict(model, other):
        return None
    assert version.explained  # it has a model
    if table.request.is_linear or version.prepared.request.is_linear:
        return replace(version.explained, parts=_plain_parts(other).viewed(_predicted_by(model)), glance=NO_IMPORTANCES)
    request = replace(table.request, settings=settings_like(version.explained, settings), resume=None)
    explained = by_notion(replace(table, request=request, features=features, model=model))
    return replace(explained, parts=_unseen(explained.parts, table))


def _on_the_same_rows(
    before: Version, after: Version, has_same_rows: bool
) -> tuple[Explained, Explained, Version] | None:
    """What both models say of one table, which is the later one if it can be; and that table."""
    assert before.explained and after.explained
    earlier, later = (
        replace(explained, parts=_unseen(explained.parts, version.prepared))
        for explained, version in ((before.explained, before), (after.explained, after))
    )
    if has_same_rows:
        return earlier, later, after
    if moved := _on_other_table(before, after):
        return moved, later, after
    return (earlier, moved, before) if (moved := _on_other_table(after, before)) else None


def two_models(before: Version, after: Version, common: Common, has_same_rows: bool, seed: int) -> TablePair | None:
    """None if there are no two to compare."""
    versions = before, after
    has_models = all(version.prepared.model for version in versions)
    if not (has_models or (has_same_rows and all(map(_has_importances, versions)))):
        return None
    if not has_same_rows and any(version.prepared.is_fitted_here for version in versions):
        note("A model that an audit fitted differs from any other by chance, so only the tables were compared.")
        return None
    if _is_same_model(before, after) or (found := _on_the_same_rows(before, after, has_same_rows)) is None:
        return None
    earlier, later, table = found
    names, kinds = (
        _importances(earlier, later),
        {is_classifier(before.prepared, earlier), is_classifier(after.prepared, later)},
    )
    if has_models and (len(kinds) > 1 or earlier.outcome != later.outcome) and earlier.outcome and later.outcome:
        raise InputError("The two models predict different things. Audit both with one target and class.")
    has_memorised = any(version.has_memorised for version in versions)
    if has_memorised and common.outcome:
        note("A model was fitted on these rows, so the two models' errors are not compared.")

    def questions(sample: RowCache) -> list[Question]:
        has_errors = sample.context.target is not None and not has_memorised
        of_outputs = model_questions(sample, all(kinds), has_errors) if has_models else []
        return of_outputs + importance_questions(sample, is_paired=True)

    audited = table.prepared.features.audited if table.prepared.features else []
    common = replace(common, readings={name: reading for name, reading in common.readings.items() if name in audited})
    alike = [_alike(table.prepared, common, names, True, seed, side, int(table is after)) for side in (0, 1)]
    first, second = (
        (explained.parts if has_models else explained.parts.viewed(_without_predictions)).viewed(view)
        for explained, view in zip((earlier, later), alike, strict=True)
    )
    return TablePair(first, second, common, True, questions, *_scale(before, names))
