"""Was the user's model fitted on the held-out rows? Then it knows their noise, and they confirm whatever it learnt.

A copy that is fitted on the training rows alone shows what the model would do on rows that it has not seen. A model
that saw the held-out rows does as well on them as the copy does on its own. One that is merely better does not.

The copy is first fitted on 10,000 rows, and on the whole fitting sample if that leaves a doubt. Let a be how much
better the model does than the copy on held-out rows, by the Brier score or the absolute error. Let b be how much
better the copy does than the model on the copy's own rows. Then a / (a + b) estimates the share of the held-out rows
that the model saw. The model counts as having seen them if that share is at least 0.6, and both a and a + b are three
standard errors above 0.

A model that cannot be copied is compared with the reference model instead. It counts as having seen the rows if it
predicts them clearly better, and if the target always goes further from the reference than the model does. That is the
mark of a model that has absorbed a part of each row's noise.

Any model also does better on the training rows. If its loss there is a standard error below 0.9 times its held-out
loss, then the groups that it serves badly are not sought by its errors on those rows. The leads use the reference
model's, and `followup.false_positives` half of the held-out rows.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fidjax.errors import InputError
from fidjax.explainers.settings import ExplainSettings
from fidjax.inference.contrasts import Estimate, ratio_estimate
from fidjax.inference.estimates import MIN_ROWS
from fidjax.inference.sums import Scores, Sums
from fidjax.models.additive import ByRow, Link
from fidjax.models.deployment import Deployment
from fidjax.models.fitting import fit_model, needs_fitting, seeded_copy
from fidjax.models.model import Model
from fidjax.models.opening import open_model
from fidjax.models.outcome import Outcome
from fidjax.models.reference import reference_of
from fidjax.notices import note, step
from fidjax.pipeline.explain import Explained, by_notion, by_regression, settings_like
from fidjax.pipeline.modelling import refit_model
from fidjax.pipeline.prepare import Prepared
from fidjax.pipeline.sampling import COMPARED_ROWS
from fidjax.pipeline.tally import SummedTable, tally
from fidjax.searches.options import Options
from fidjax.tables.rows import Predictions, Rows, uniforms

_FIRST_FIT = 10_000
"""Rows for a first, quick copy. Most models are cleared by it."""
_CLEAR = 3.0
"""The smallest z-score that counts as significant."""
_SUSPECT, _SEEN = 0.4, 0.6
"""The model's lead over the copy on held-out rows, as a share of the copy's own lead on the rows that it saw."""
_TOO_STEEP = 1.05
_OVERFITTED = 0.9
"""The loss on training rows, as a share of that on held-out rows."""


class Examined(NamedTuple):
    """A model with its importances and their sums."""

    prepared: Prepared
    explained: Explained
    tallied: SummedTable


class OutOfFold(NamedTuple):
    has_seen: bool
    """Whether the audited model has seen the held-out rows."""
    stand_in: Examined | None = None
    """Then a model that has not, if one could be fitted."""


class _Side(NamedTuple):
    """Rows with a target, and the audited model's predictions."""

    rows: Rows
    outcome: Outcome

    @classmethod
    def of(cls, rows: Rows, outcome: Outcome) -> "_Side":
        return cls(rows.where(np.isfinite(outcome(rows.target))), outcome)

    @property
    def y(self) -> ByRow:
        return self.outcome(self.rows.target)

    @property
    def predicted(self) -> ByRow:
        return _expected(self.rows.predictions)

    def loss(self, predicted: ByRow) -> ByRow:
        """Brier's score, or the absolute error, which a stray target cannot rule."""
        return np.abs(self.y - predicted) ** (1 if self.outcome.positive is None else 2)

    def ratio(self, scores: Scores) -> Estimate:
        return ratio_estimate(Sums.of(scores, self.rows.weights, self.rows.buckets))

    def lead_over(self, rival: ByRow) -> Estimate:
        return self.ratio(Scores.of_mean(self.loss(rival) - self.loss(self.predicted)))


def _expected(predictions: Predictions) -> ByRow:
    return np.where(np.isnan(predictions.score), predictions.label, predictions.score)


def _sides(tallied: SummedTable, outcome: Outcome) -> tuple[_Side, _Side]:
    return _Side.of(tallied.training.survey.sample, outcome), _Side.of(tallied.held_out_sample, outcome)


def _has_lower_loss(training: _Side, held_out: _Side, share: float, z: float) -> bool:
    """Whether the loss on training rows lies z standard errors below this share of the held-out loss."""
    if min(len(training.rows), len(held_out.rows)) < MIN_ROWS:
        return False
    seen, unseen = (side.ratio(Scores.of_mean(side.loss(side.predicted))) for side in (training, held_out))
    return bool(share * unseen.value - seen.value > z * np.hypot(seen.error, share * unseen.error))


def overfits(examined: Examined) -> bool:
    """Whether the training rows hide the model's errors, so that badly served groups cannot be sought there."""
    outcome = examined.explained.outcome
    return outcome is not None and _has_lower_loss(*_sides(examined.tallied, outcome), _OVERFITTED, 1)


def _share_of_memory(copy: Model, fitted_on: Rows, training: _Side, held_out: _Side) -> float:
    """About the share of the held-out rows that the model was fitted on; 0 if it does no better than the copy."""
    known = _Side(training.rows.where(np.isin(training.rows.positions, fitted_on.positions)), training.outcome)
    if len(known.rows) < MIN_ROWS:
        return 0.0
    on_known, on_new = (side.lead_over(_expected(copy.predictions(side.rows.features))) for side in (known, held_out))
    own_lead = on_new.value - on_known.value
    is_clear = on_new.z >= _CLEAR and own_lead >= _CLEAR * np.hypot(on_new.error, on_known.error)
    return on_new.value / own_lead if is_clear else 0.0


def _refit_if_leaked(prepared: Prepared, training: _Side, held_out: _Side) -> Model | None:
    """A copy of the model, if that shows it to have seen the held-out rows."""
    features, model, settings = prepared.fitted
    model = replace(model, raw=seeded_copy(model.raw, settings.seed))
    rows = features.sample.thinned(_FIRST_FIT)
    copy = refit_model(model, features, rows)
    share = _share_of_memory(copy, rows, training, held_out)
    if share >= _SUSPECT and len(rows) < len(features.sample):
        copy = refit_model(model, features, features.sample)
        share = _share_of_memory(copy, features.sample, training, held_out)
    return copy if share >= _SEEN else None


def _follows_the_noise(prepared: Prepared, training: _Side, held_out: _Side) -> bool:
    """For a model that cannot be copied. Where it departs from the reference model, it has taken in a part of the row's
    own noise, so the target departs further still. For a model that is only more accurate, this slope is 1."""
    (features, model, settings), link = prepared.fitted, Link(training.outcome.positive is not None)
    if len(np.unique(training.y)) < 2:
        return False
    reference = reference_of(
        training.rows, training.y, model.columns, features.schema, prepared.kinds, link, settings.seed
    )
    expected = link.mean(reference(reference.basis.inputs(held_out.rows)).blind)
    departure = held_out.predicted - expected
    slope = held_out.ratio(Scores((held_out.y - expected) * departure, departure**2))
    return held_out.lead_over(expected).z >= _CLEAR and slope.scaled(1, -_TOO_STEEP).z >= _CLEAR


def _default_model(prepared: Prepared, outcome: Outcome, settings: ExplainSettings) -> Model:
    features, model, _ = prepared.fitted
    rows = replace(features.sample, features=features.given[model.columns])
    fitted = fit_model(None, rows, features.schema, outcome.positive, settings.needs_gradients, settings.seed)
    cuts_chances = "probability" in model.adapter.outputs or (
        "value" in model.adapter.outputs and not model.scale.is_logistic
    )
    threshold = model.deployment.threshold if cuts_chances else None
    return open_model(fitted, rows.features, None, outcome.positive, Deployment(threshold))


class _Verdict(NamedTuple):
    has_seen: bool
    copy: Model | None = None


def _verdict(prepared: Prepared, training: _Side, held_out: _Side) -> _Verdict:
    # A model with twice the loss on held-out rows does not know them as it knows the others.
    if min(len(training.rows), len(held_out.rows)) < MIN_ROWS or _has_lower_loss(training, held_out, 0.5, _CLEAR):
        return _Verdict(False)
    if hasattr(prepared.fitted.model.raw, "get_params"):
        try:
            copy = _refit_if_leaked(prepared, training, held_out)
            return _Verdict(copy is not None, copy)
        except InputError:
            pass  # it needs more than the rows to be fitted, such as a validation set
    return _Verdict(_follows_the_noise(prepared, training, held_out))


def has_memorised(prepared: Prepared, explained: Explained) -> bool:
    """The test alone, for a table that is not tallied. It is one pass."""
    if prepared.model is None or prepared.is_fitted_here or explained.outcome is None:
        return False
    share = 2 * COMPARED_ROWS / explained.parts.count
    rows = explained.parts.gather(lambda rows: rows.where(uniforms(rows.positions, 0, 6) < share))
    sides = (rows.where((rows.held == held) & (rows.weights > 0)) for held in (False, True))
    return _verdict(prepared, *(_Side.of(side, explained.outcome) for side in sides)).has_seen


def _stand_in(audited: Examined, copy: Model | None, outcome: Outcome, options: Options) -> Examined:
    prepared, explained, _ = audited
    settings = settings_like(explained, prepared.fitted.settings)
    if copy is None and callable(settings.notion):
        settings = replace(settings, notion="shap")  # the user's notion is written for the user's model
    request = replace(prepared.request, settings=settings, estimator=None, resume=None)
    prepared = replace(prepared, request=request, model=copy or _default_model(prepared, outcome, settings))
    explained = by_regression(prepared, options.link) if request.is_linear else by_notion(prepared)
    return Examined(prepared, explained, tally(prepared, explained, options))


def out_of_fold(audited: Examined, options: Options) -> OutOfFold:
    prepared, outcome = audited.prepared, audited.explained.outcome
    if prepared.model is None or needs_fitting(prepared.request.estimator) or outcome is None or not prepared.kinds:
        return OutOfFold(False)
    with step("Comparing with a model fitted out of fold"):
        has_seen, copy = _verdict(prepared, *_sides(audited.tallied, outcome))
    if not has_seen:
        return OutOfFold(False)
    try:
        stand_in = _stand_in(audited, copy, outcome, options)
        name = "a copy of it" if copy else "the default model"
        done = (
            f"The leads, and the errors in the table of groups, come from {name}, fitted on the training rows alone. "
            "A finding must hold for that too."
        )
    except InputError as error:
        stand_in, done = None, f"Its leads and findings can be false, since no model could stand in for it. {error}"
    note(
        "The model predicts the held-out rows as if it had been fitted on them, so its score and its metrics there "
        f"are too good. {done} Give holdout (--holdout) the rows that your model never saw, or give the model unfitted."
    )
    return OutOfFold(True, stand_in)
