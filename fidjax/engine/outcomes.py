"""The statistics of a model's predictions and the target. Each is a mean over the rows that count for it."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from fidjax.engine.arrays import AnyArray
from fidjax.engine.sums import Scored

CALIBRATION_BINS = tuple(f"calibration_bin_{at}" for at in range(10))
_SHARED = "rows", "target", "prediction", "error"
CLASSIFIER = *_SHARED, "selection_rate", "positive_rate", "tpr", "fpr", "accuracy", *CALIBRATION_BINS
REGRESSION = *_SHARED, "absolute_error", "squared_error"

Mean = tuple[Float[Array, "classes rows"], Bool[Array, "classes rows"]]
"""Some values, and the rows in which they count."""


class Outcomes(NamedTuple):
    """Each is NaN where it is not known. A regression has one class."""

    target: Float[AnyArray, "classes rows"]
    """A regression's value, or 1 where the row has the class."""
    score: Float[AnyArray, "classes rows"]
    """The model's value, or its probability of the class."""
    decision: Float[AnyArray, "classes rows"]
    """1 where the model predicts the class."""


def _known(values: Float[Array, "classes rows"]) -> Mean:
    return values, ~jnp.isnan(values)


def _shared_means(outcomes: Outcomes, centre: Float[Array, "classes"]) -> dict[str, Mean]:
    target, score = jnp.asarray(outcomes.target), jnp.asarray(outcomes.score)
    return {
        "rows": _known(jnp.ones_like(target)),
        "target": _known(target - centre[:, None]),
        "prediction": _known(score - centre[:, None]),
        "error": _known(score - target),
    }


def _scored(means: dict[str, Mean], names: tuple[str, ...]) -> Scored:
    values, counts = (jnp.stack(field, 1) for field in zip(*(means[name] for name in names), strict=True))
    return Scored(jnp.where(counts, values, 0), counts.astype(float))


def regression_scores(outcomes: Outcomes, centre: Float[Array, "classes"]) -> Scored:
    """The scores of `REGRESSION`. The centre is subtracted from the target and the prediction."""
    means = _shared_means(outcomes, centre)
    error, counts = means["error"]
    return _scored(
        means | {"absolute_error": (jnp.abs(error), counts), "squared_error": (error**2, counts)}, REGRESSION
    )


def classifier_scores(outcomes: Outcomes, centre: Float[Array, "classes"]) -> Scored:
    """The scores of `CLASSIFIER`. The selection rate counts all rows, and the positive rate those with a target."""
    means, (target, score, decision) = _shared_means(outcomes, centre), map(jnp.asarray, outcomes)
    error, has_error = means["error"]
    is_judged = ~jnp.isnan(target + decision)
    bins = sum(score > edge for edge in np.linspace(0, 1, len(CALIBRATION_BINS) + 1)[1:-1])
    means |= {
        "selection_rate": _known(decision),
        "positive_rate": (decision, is_judged),
        "tpr": (decision, is_judged & (target == 1)),
        "fpr": (decision, is_judged & (target == 0)),
        "accuracy": (1.0 * (decision == target), is_judged),
        **{name: (error, has_error & (bins == at)) for at, name in enumerate(CALIBRATION_BINS)},
    }
    return _scored(means, CLASSIFIER)


def _paired(first: Scored, second: Scored) -> Scored:
    return first._replace(score=first.score - second.score)


def paired_regression_scores(pair: tuple[Outcomes, Outcomes], centre: Float[Array, "classes"]) -> Scored:
    """The first model's scores less the second's."""
    return _paired(*(regression_scores(outcomes, centre) for outcomes in pair))


def paired_classifier_scores(pair: tuple[Outcomes, Outcomes], centre: Float[Array, "classes"]) -> Scored:
    """The first model's scores less the second's."""
    return _paired(*(classifier_scores(outcomes, centre) for outcomes in pair))
