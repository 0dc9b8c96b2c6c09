"""Fairness metrics of a subgroup, and the converse: the subgroup with the worst false-positive rate."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fidjax.confirmation.details import Scoring
from fidjax.confirmation.metrics import metric_table
from fidjax.encoding.profiles import Kinds, Profiles
from fidjax.errors import InputError
from fidjax.notices import note
from fidjax.results.audit import Audit
from fidjax.searches.problems import Space, pad
from fidjax.searches.wording import plain_words
from fidjax.tables.parts import Parts, Rows, uniforms
from fidjax.tallies.tally import Sums, tally_parts

_MEMORISED = 0.5
"""Below this share of the held-out false-positive rate, the training rows do not show a model's errors."""


def scoring_of(audit: Audit) -> Scoring:
    if (scoring := audit._data().scoring) is None:
        raise InputError("Fairness metrics need a model and a target. Use fidjax.audit with both.")
    return scoring


def metrics_on(parts: Parts, kinds: Kinds, subgroup: Any, scoring: Scoring) -> pd.DataFrame:
    def one(rows: Rows) -> np.ndarray:
        rows = rows.where(rows.held)
        return scoring.sums(rows, subgroup.members(Profiles.of(rows.sensitive, kinds)))

    return metric_table(parts.reduce(one, np.add, only=()), scoring.classifier)


def _fairness(audit: Audit, subgroup: Any) -> pd.DataFrame:
    scoring, live = scoring_of(audit), audit._data()
    with live.running():
        group, (parts, kinds) = live.located(subgroup)
        return metrics_on(parts, kinds, group, scoring)


def fairness(audit: Audit, subgroup: Any) -> pd.DataFrame:
    """A subgroup's held-out metrics beside everyone's, with 95% intervals.

    For a classifier: positive rate, TPR, FPR, accuracy and calibration error. For a regression: mean absolute
    error, RMSE and bias. A saved audit has them for its first findings.
    """
    if not isinstance(subgroup, int | np.integer):
        return _fairness(audit, subgroup)
    found, kept = audit._subgroup(int(subgroup)), audit._details.get(int(subgroup))
    return kept.metrics if kept is not None and len(kept.metrics) else _fairness(audit, found)


class FalsePositives(NamedTuple):
    subgroup: str
    in_words: str
    metrics: pd.DataFrame
    fids: pd.DataFrame
    """As `Audit.evaluate` gives them."""


def false_positives(audit: Audit) -> FalsePositives:
    """GerryFair's audit: the threshold with the largest (share of negatives) × (FPR less everyone's).

    One call of the least-squares oracle finds it among the training rows with a negative target. The
    complement has the same disparity; this is the side with the higher rate.
    """
    scoring, live = scoring_of(audit), audit._data()
    if not scoring.classifier:
        raise InputError("A false-positive rate needs a classifier. For a regression, use fairness.")

    def negatives(rows: Rows) -> Rows:
        return replace(rows, weights=rows.weights * (scoring.outcome(rows.target) == 0))

    def summer(rows: Rows, index: np.ndarray, cells: int) -> tuple[Sums, Sums]:
        return {"flagged": np.bincount(index, rows.weights * ~rows.held * rows.predictions[:, 1], cells)}, {}

    def errors(rows: Rows) -> np.ndarray:
        return np.array([np.bincount(rows.held, rows.weights * x, 2) for x in (rows.predictions[:, 1], 1)])

    parts, kinds, seed = live.study.parts, live.study.kinds, live.study.options.seed

    def halved(rows: Rows) -> Rows:
        rows = rows.where(rows.held)
        return replace(rows, held=uniforms(rows.positions, seed, 3) < 0.5)

    with live.running():
        flagged, total = parts.viewed(negatives).reduce(errors, np.add)
        if flagged[0] * total[1] < _MEMORISED * flagged[1] * total[0]:
            parts = parts.viewed(halved)
            note(
                "The model has memorised its training rows, so the subgroup was chosen on half of the held-out "
                "rows, and its metrics come from the other half."
            )
        train = tally_parts(parts.viewed(negatives), kinds, summer, 512).train
        space = Space(train.profiles, train.mass)
        costs = pad(train.sums["flagged"].sum() / train.mass.sum() - train.sums["flagged"] / train.mass)
        inside = np.asarray(space.oracle(0 * costs, costs))[: len(train.mass)]
        if inside.all() or not inside.any():
            raise InputError(
                "The false-positive rate is the same along every sensitive attribute: there is no such subgroup."
            )
        theta = space.design.rebased(-np.asarray(space.oracle.slopes(costs))[None])[0]
        found = space.design.readable(theta, inside)
        return FalsePositives(
            str(found), plain_words([found], space)[0], metrics_on(parts, kinds, found, scoring), live.evaluate(found)
        )
