"""The sample of training rows, and the models that are fitted to it or opened on it."""

import io
import warnings
from contextlib import redirect_stdout
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from fidjax.encoding.blocks import FeatureGroups
from fidjax.errors import InputError
from fidjax.explainers.settings import ExplainSettings
from fidjax.inference.contrasts import ratio_estimate
from fidjax.inference.sums import Scores, Sums
from fidjax.models.fitting import Recipe, fit_again, fit_model, needs_fitting
from fidjax.models.levels import with_categoricals
from fidjax.models.model import Model
from fidjax.models.opening import open_model
from fidjax.models.outcome import class_places, outcome_of, with_scale
from fidjax.models.scores import deployed_scores
from fidjax.notices import note
from fidjax.numerals import figure
from fidjax.pipeline.request import Request
from fidjax.pipeline.stored import record_of
from fidjax.tables.frames import factorise, is_number, label, numbers
from fidjax.tables.rows import Rows
from fidjax.tables.schema import Kind, Schema
from fidjax.types import Estimator, Name

_TOTALLED_ROWS = 5000


@dataclass(frozen=True)
class Features:
    """What is known of the features before any is explained."""

    sample: Rows
    """The rows that models, backgrounds and bins come from: the training rows that have weight, or some of them."""
    schema: Schema
    groups: FeatureGroups = FeatureGroups()  # noqa: RUF009 (it is frozen)
    """The sample and the schema have each one-hot block's level as a further feature."""
    prediction: Name | None = None
    """The column of deployed scores. It stands among them, but is none."""

    @property
    def given(self) -> pd.DataFrame:
        """The sample's features without those."""
        return self.sample.features.drop(columns=list(self.groups.one_hot))

    @property
    def audited(self) -> list[Name]:
        """With each one-hot block in place of its columns."""
        names = self.groups.names(self.sample.features.columns, one_hot_only=True)
        return [name for name in names if name != self.prediction]


def features_of(sample: Rows, schema: Schema, groups: FeatureGroups) -> Features:
    groups.check(sample.features.columns)
    groups = groups.told_by(sample.features)
    kinds = {**schema.kinds, **dict.fromkeys(groups.one_hot, Kind.CATEGORY)}
    return Features(groups.with_levels(sample), replace(schema, kinds=kinds), groups)


def fitted_here(request: Request, features: Features, settings: ExplainSettings) -> Estimator:
    sample, offset = replace(features.sample, features=features.given), request.deployment.offset
    if not sample.has_target:
        raise InputError("There is no fitted model and no target to fit one to. Give y (--target), or a fitted model.")
    rows = sample if offset is None else replace(sample, features=sample.features.drop(columns=[offset]))
    smooth, offsets = settings.needs_gradients, sample.features.get(offset)
    # The model of a stored file must come out the same to the last digits, so it is fitted just as it was then.
    record = record_of(request.roles.importances.source) if request.roles.importances else None
    recipe = Recipe() if record is None else Recipe(record["sparse_levels"], record["centred"], record["merged"])
    return fit_model(
        request.estimator, rows, features.schema, settings.target_class, smooth, settings.seed, offsets, recipe
    )


def _note_missing_exposure(model: Model, sample: Rows) -> None:
    """A model of counts predicts their total, unless it was fitted with an exposure that it is not given now."""
    rows = sample.where(sample.target.notna().to_numpy()).thinned(_TOTALLED_ROWS)
    if not is_number(rows.target) or len(rows) < 2:
        return
    counts, predicted = numbers(rows.target, "The target"), model.predictions(rows.features).score
    errors = ratio_estimate(Sums.of(Scores.of_mean(predicted - counts), rows.weights, rows.buckets))
    if abs(errors.z) > 4 and abs(errors.value) > 0.1 * np.average(counts, weights=rows.weights):
        note(
            f"The model's mean prediction is off by {figure(errors.value)} on the training rows. If it was fitted "
            "with an exposure, give that exposure's logarithm as offset (--offset)."
        )


def make_model(request: Request, features: Features, settings: ExplainSettings) -> Model:
    """The user's own model, or one fitted to the sample."""
    fitted = fitted_here(request, features, settings) if needs_fitting(request.estimator) else request.estimator
    model = open_model(fitted, features.given, settings.output, settings.target_class, request.deployment)
    is_scored = request.roles.sensitive is not None and features.sample.has_target
    if is_scored and model.adapter.link is np.exp and request.deployment.offset is None:
        _note_missing_exposure(model, features.sample)
    return with_scale(model, features.sample, settings.target_class) if is_scored else model


def scores_model(request: Request, features: Features, settings: ExplainSettings) -> Model:
    """The deployed model, of which only a column of its scores is known."""
    sample, name = features.sample, request.prediction
    outcome = outcome_of(sample.target, None, settings.target_class) if sample.has_target else None
    scores = deployed_scores(
        sample.features[name], outcome, outcome(sample.target) if outcome else None, sample.weights
    )
    model = open_model(scores, sample.features[[name]], None, None, request.deployment)
    return with_scale(model, sample, settings.target_class) if outcome else model


def refit_model(model: Model, features: Features, rows: Rows) -> Model:
    """The same kind of model with the same output, fitted to other rows."""
    classes, table = model.classes, rows.features[model.columns]
    is_numbered = classes is not None and features.sample.target.nunique() == len(classes)
    if is_numbered and not set(factorise(rows.target)[1]) <= set(map(label, classes or ())):
        rows = rows.with_target(class_places(rows.target, features.sample.target))  # as in `outcome_of`
    wanted = None if classes is None else classes[model.selection.column]
    inputs = replace(rows, features=with_categoricals(model, model.respelt(table)[model.input_columns]))
    # The user did not ask for this fit's log, which would also spoil the command line's JSON.
    with redirect_stdout(io.StringIO()), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        fitted = fit_again(model.raw, inputs, table.get(model.deployment.offset))
    copy = open_model(fitted, table, model.selection.output, wanted, model.deployment._replace(is_sparse=False))
    return replace(copy, scale=model.scale)
