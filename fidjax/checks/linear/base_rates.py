"""A regression whose slopes do not follow a group's base rate.

A line through a 0/1 target is flatter where one class is rare. Even a logistic slope is flatter over rows whose base
rates differ. So this one is logistic, and has the attributes' own effect for a further column.
"""

from dataclasses import replace

import numpy as np

from fidjax.checks.linear.regression import Regression, Term
from fidjax.encoding.profiles import Kinds
from fidjax.engine.linfid.regression import Scales
from fidjax.models.additive import Link
from fidjax.models.reference import reference_of
from fidjax.tables.rows import Rows
from fidjax.tables.schema import Schema

_ROWS = 50_000


def with_base_rates(regression: Regression, sample: Rows, schema: Schema, kinds: Kinds, seed: int) -> Regression | None:
    """None unless the target is one of classes, both of which occur."""
    if regression.outcome.positive is None:
        return None
    rows = sample.where(sample.target.notna().to_numpy()).thinned(_ROWS)
    y = regression.outcome(rows.target)
    if len(np.unique(y)) < 2:
        return None
    reference = reference_of(rows, y, list(rows.features.columns), schema, kinds, Link(is_logit=True), seed)
    # The control, the intercept and the target stay as they are.
    centre, spread = (np.asarray(scale)[:-2] for scale in regression.scales)
    return replace(
        regression,
        terms=[*regression.terms, Term("(base rate)")],
        scales=Scales(np.append(centre, np.zeros(3)), np.append(spread, np.ones(3))),
        link="logit",
        control=reference.base_rates,
    )
