"""Fairness metrics of a subgroup, and the converse: the subgroup with the worst false-positive rate."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from fidjax.api.audit_result import Audit
from fidjax.encoding.memberships import Membership, Subgroups
from fidjax.encoding.table import Part
from fidjax.encoding.tally import Tally
from fidjax.engine.chunks import Statistic, sum_powers
from fidjax.engine.sums import Power, plain_scores
from fidjax.errors import InputError
from fidjax.followup.choice import ChosenSubgroup, is_id
from fidjax.inference.metrics import Scoring
from fidjax.notices import note
from fidjax.pipeline.confirm import evaluate
from fidjax.pipeline.memorised import Examined, overfits
from fidjax.pipeline.prepare import check_enough
from fidjax.pipeline.request import MIN_TRAINING_ROWS
from fidjax.pipeline.run import Run
from fidjax.searches.problems import Space, pad
from fidjax.searches.wording import plain_words
from fidjax.tables.parts import Parts
from fidjax.tables.rows import uniforms
from fidjax.types import Column


def scoring_of(run: Run) -> Scoring:
    if run.explained.scoring is None:
        raise InputError("Fairness metrics need a model and a target. Use fidjax.audit with both.")
    return run.explained.scoring


def metrics_on(parts: Parts[Part], subgroup: Membership, scoring: Scoring) -> pd.DataFrame:
    subgroups = Subgroups([subgroup])
    return scoring.metric_tables(parts.total(lambda part: scoring.measure(part, subgroups)))[0]


def fairness(audit: Audit, subgroup: int | Column, all_rows: bool = False) -> pd.DataFrame:
    """Give a subgroup's held-out metrics beside everyone's.

    Parameters
    ----------
    audit : Audit
        One with a model and a target. A saved audit has the metrics of its leads and first findings only.
    subgroup : int, or a value for each row
        The id of a lead or a candidate, or a mask.
    all_rows : bool, default False
        Measure a mask on all rows. That suits a group that was fixed in advance, and a model that was fitted elsewhere.

    Returns
    -------
    DataFrame
        For a classifier, the positive rate, TPR, FPR, accuracy and calibration error. For a regression, the mean
        absolute error, RMSE and bias. The columns are `subgroup` and `everyone`, each with the limits of a 95%
        interval as ``_low`` and ``_high``, and their `difference`.

    Examples
    --------
    >>> import fidjax
    >>> task = fidjax.datasets.planted()
    >>> audit = fidjax.audit(task.X[["age", "x2"]], task.y, sensitive=task.sensitive, method="rule", checks=())
    >>> fairness(audit, task.X["age"] > 60).index.tolist()
    ['mean absolute error', 'RMSE', 'bias']
    """
    if is_id(subgroup):
        audit, subgroup = audit._single(subgroup)
        if all_rows:
            raise InputError(
                "This subgroup was chosen on the training rows, so only the others count. Leave out all_rows."
            )
        is_described = subgroup in audit.leads.index or pd.notna(audit.candidates.at[subgroup, "fid"])
        if is_described and len(metrics := audit._whole_metrics(int(subgroup))):
            return metrics
    run, scoring = audit.run, scoring_of(audit.run)
    with run.resumed():
        if run.described.out_of_fold_score is not None:
            note("The model was fitted on these rows, so its errors here are too small.")
        choice = ChosenSubgroup.of(audit, subgroup)
        return metrics_on(run.measured_rows(all_rows).viewed(choice.marked), choice.subgroup, scoring)


class FalsePositives(NamedTuple):
    """The subgroup with the worst false-positive rate.

    Attributes
    ----------
    subgroup : str
        Its exact definition.
    in_words : str
        A plainer one.
    metrics : DataFrame
        As `fairness` gives them.
    fids : DataFrame
        As `Audit.evaluate` gives them.
    """

    subgroup: str
    in_words: str
    metrics: pd.DataFrame
    fids: pd.DataFrame


def _flagged_negatives(part: Part, is_counted: Bool[np.ndarray, "rows"]) -> Tally[Float[np.ndarray, "cells"]]:
    """By cell, the weight of the rows with a negative target, and of those among them that the model flags."""
    outcomes = part.table.outcomes
    assert outcomes
    weights = part.table.weight * is_counted * (outcomes.target[0] == 0)
    statistic = Statistic(plain_scores, outcomes.decision)
    flagged = sum_powers(statistic, part.table.cell, len(part.profiles), weights, (Power(1, 1),))
    return Tally.of(part, weights, flagged.ravel())


def _false_positive_cells(run: Run) -> tuple[Tally[Float[np.ndarray, "cells"]], Parts[Part]]:
    """The cells that choose the subgroup, and the rows that measure it."""
    tallied, split, share = run.tallied, run.tallied.parts.split, run.tallied.cell_share
    parts, held_out = tallied.parts.viewed(tallied.encoder), tallied.held_out
    if not overfits(Examined(run.prepared, run.explained, tallied)):
        return parts.total(lambda part: _flagged_negatives(part, split.is_drawn(part.rows, share))), held_out
    note(
        "The model has memorised its training rows, so the subgroup was chosen on half of the held-out "
        "rows, and its metrics come from the other half."
    )

    def is_measured(part: Part) -> Bool[np.ndarray, "rows"]:
        return uniforms(part.rows.keys, split.seed, 3) < 0.5

    cells = held_out.total(lambda part: _flagged_negatives(part, ~is_measured(part)))
    return cells, held_out.viewed(lambda part: part.where(is_measured(part)))


def false_positives(audit: Audit) -> FalsePositives:
    """Find the threshold with the largest (share of negatives) × (FPR less everyone's), as GerryFair's auditor does.

    One call of the least-squares oracle finds it among the training rows with a negative target. The complement has
    the same disparity; this is the side with the higher rate. If the model has memorised its training rows, half of
    the held-out rows choose the subgroup, and a warning says so.

    Parameters
    ----------
    audit : Audit
        One of a classifier that still has its rows.

    Returns
    -------
    FalsePositives

    Examples
    --------
    >>> import fidjax
    >>> task = fidjax.datasets.planted()
    >>> X, y = task.X[["age", "x1"]], task.X["x3"] > 100
    >>> audit = fidjax.audit(X, y, sensitive="age", model=lambda x: 1.0 * (x[:, 0] > 55), notion="grad")
    >>> bool(false_positives(audit).metrics.at["FPR", "difference"] > 0)
    True
    """
    run, scoring = audit.run, scoring_of(audit.run)
    if not scoring.is_classifier:
        raise InputError("A false-positive rate needs a classifier. For a regression, use fairness.")
    with run.resumed():
        cells, held_out = _false_positive_cells(run)
        check_enough(cells.rows, MIN_TRAINING_ROWS)
        space = Space(cells.profiles, cells.counts.mass)
        costs = pad(cells.sums.sum() / space.mass.sum() - cells.sums / space.mass)
        inside = np.asarray(space.oracle(0 * costs, costs))[: len(space.mass)]
        if inside.all() or not inside.any():
            raise InputError(
                "The false-positive rate is the same along every sensitive attribute: there is no such subgroup."
            )
        theta = space.design.rebased(-np.asarray(space.oracle.slopes(costs))[None])
        (found,) = space.design.readable(theta, inside[None])
        metrics = metrics_on(held_out, found, scoring)
        fids = evaluate(run.tallied, run.tallied.held_out, found, run.options.alpha)
        return FalsePositives(str(found), plain_words([found], space)[0], metrics, fids)
