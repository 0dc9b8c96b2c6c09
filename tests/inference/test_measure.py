"""`measure` and its kernels on arrays, against plain NumPy."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from fidjax import runtime
from fidjax.checks.curves import fitted_heights
from fidjax.encoding.axes import Axis, knots_of
from fidjax.encoding.memberships import Subgroups
from fidjax.encoding.profiles import Profiles
from fidjax.encoding.subgroups import Interval, Levels, Rule, Threshold, Union
from fidjax.encoding.table import Encoded, Table
from fidjax.engine import chunks, importances
from fidjax.engine.chunks import Statistic, facts_of, scores_of, sum_powers
from fidjax.engine.curves import PLACES
from fidjax.engine.outcomes import Outcomes
from fidjax.engine.sums import Power, Scored
from fidjax.inference import score
from fidjax.inference.measure import measure
from fidjax.inference.metrics import Scoring
from fidjax.inference.sums import POWERS
from fidjax.tables.parts import added
from fidjax.tables.rows import BUCKETS

YOUNG, WOMEN = Interval("age", None, 30), Levels("sex", ("f",))
HARD = [
    Rule(()),
    Rule((YOUNG, WOMEN)),
    Rule((Levels("sex", ("f", None), excluded=True),)),
    Threshold(((0.1, "age"), (0.2, WOMEN)), 3.3),  # age 31 meets the cut, but for rounding
    Threshold(((-1, "age"),), -25, gaps=("age",)),
]
SOFT = [*HARD, Union((Rule((YOUNG,)), Rule((WOMEN,)))), Threshold(((0.2, "age"),), 6, soft=True)]


def people(rng, rows):
    table = pd.DataFrame({"age": rng.choice([*range(20, 40), np.nan], rows), "sex": rng.choice(["f", "m", None], rows)})
    return Profiles.of(table, {"age": "number", "sex": "category"})


def encoded(profiles, weights, bucket=None, outcomes=None):
    cells, cell = profiles.distinct()
    return Encoded(Table(cell, weights, bucket, *np.zeros((2, 0, len(cell))), outcomes), cells)


def given(columns, _):
    return Scored(columns[0][:, None], columns[1][:, None])


def test_many_subgroups_have_the_members_that_each_has_alone():
    profiles = people(np.random.default_rng(0), 500)
    for subgroups, dtype in ((HARD, bool), (SOFT, float)):
        members = Subgroups(subgroups).members(profiles)
        np.testing.assert_array_equal(members, [one.members(profiles) for one in subgroups])
        assert members.dtype == dtype


@pytest.mark.parametrize("on_cpu", [True, False])
@pytest.mark.parametrize(("seed", "is_weighted", "is_grouped"), [(0, False, False), (1, True, False), (2, True, True)])
def test_every_field_is_its_sum_in_any_parts(seed, is_weighted, is_grouped, on_cpu, monkeypatch):
    monkeypatch.setattr(runtime.Runtime, "on_cpu", on_cpu)
    monkeypatch.setattr(chunks, "_SPAN_ROWS", 2000)
    rng, rows = np.random.default_rng(seed), 5300
    profiles, u, i = people(rng, rows), rng.normal(size=(11, rows)), rng.random((11, rows))
    w = (rng.random(rows) < 0.9) * (rng.lognormal(size=rows) if is_weighted else 1.0)
    bucket, columns = rng.integers(0, BUCKETS, rows) if is_grouped else None, rng.integers(0, 11, (len(SOFT), 2))

    def of(span):
        part = encoded(profiles.take(span), w[span], bucket[span] if is_grouped else None)
        return measure(part, Statistic(given, (u[:, span], i[:, span]), None, True), Subgroups(SOFT), columns)

    with runtime.use(memory="1MB"):
        measured = added(added(of(slice(0, 700)), of(slice(700, 700))), of(slice(700, None)))
    for at, subgroup in enumerate(SOFT):
        g, own_u, own_i = subgroup.members(profiles), u[columns[at]], i[columns[at]]
        inside, everyone, overlap = measured.take(at)
        np.testing.assert_allclose(inside.rows, g @ (w > 0))
        for name, power in POWERS.items():
            terms = w**power.weight * own_u**power.score * own_i**power.information
            for sums, factor in ((inside, g**power.weight), (everyone, 0 * g + 1), (overlap, g)):
                np.testing.assert_allclose(getattr(sums, name), terms @ factor, atol=1e-9, err_msg=name)
        if is_grouped:
            expected = [[np.bincount(bucket, g * w * one, BUCKETS) for one in field] for field in (own_u, own_i)]
            np.testing.assert_allclose(inside.buckets, expected, atol=1e-12)
            np.testing.assert_allclose(everyone.buckets.score[0], np.bincount(bucket, w * own_u[0], BUCKETS))


def test_each_class_of_a_target_has_its_own_statistics():
    rng = np.random.default_rng(0)
    y, chances = rng.integers(0, 3, 900), rng.dirichlet(np.ones(3), 900).T
    classes, guesses = np.arange(3)[:, None], chances.argmax(0)
    outcomes = Outcomes(1.0 * (y == classes), chances, 1.0 * (guesses == classes))
    scoring = Scoring(is_classifier=True)
    measured = scoring.measure(encoded(people(rng, 900), np.ones(900), outcomes=outcomes), Subgroups([Rule(())]))
    for at in range(3):
        tpr = scoring.by_name(measured.inside, at)["tpr"].ratio
        assert tpr == pytest.approx((guesses[y == at] == at).mean())


def test_the_ends_and_hashes_are_numpys(monkeypatch):
    monkeypatch.setattr(chunks, "_SPAN_ROWS", 2000)
    rng = np.random.default_rng(0)
    values, weights = rng.normal(size=(9, 4321)), 1.0 * (rng.random(4321) < 0.5)
    values[0, ::3], values[1, 5], values[2] = np.nan, -0.0, np.abs(values[2]) + 1
    factors = rng.integers(0, 2**63, 4321).astype(np.uint64)
    facts, bits = facts_of(values, weights, factors), (values + 0.0).view(np.uint64)
    np.testing.assert_array_equal(facts.low, np.nanmin(values[:, weights > 0], 1))
    np.testing.assert_array_equal(facts.high, np.nanmax(values[:, weights > 0], 1))
    np.testing.assert_array_equal(facts.hashes, ((bits ^ (bits >> np.uint64(32))) * factors).sum(1))


def test_the_curves_are_the_least_squares_fit():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"wide": rng.normal(size=3300), "flag": 1.0 * (rng.random(3300) < 0.3), "same": 2.0})
    X["level"] = rng.integers(0, 200, 3300).astype(float)
    axes = [Axis.of(column, is_number=name != "level") for name, column in X.items()]
    X.iloc[:30], X.iloc[30:40, :3], X.iloc[40:50, :3] = np.nan, np.inf, -99
    values = np.array([*X.to_numpy().T[:3], axes[3].position(X["level"])])
    y, weights = rng.normal(size=(4, 3300)), rng.random(3300)
    columns, constants = (
        importances.ImportanceColumns(y, values),
        importances.Constants(np.zeros((4, 2)), knots_of(axes)),
    )
    sums = sum_powers(Statistic(importances.knot_scores, columns, constants), None, 202, weights, (Power(1, 1),))
    heights = np.zeros((4, 2, PLACES))
    for at, axis in enumerate(axes):
        heights[at, :, : axis.size] = fitted_heights(sums[at, :, : axis.size, 0])
    curves = scores_of(Statistic(importances.measure_and_curve_scores, columns, constants._replace(heights=heights)))
    for at, (axis, (_, x)) in enumerate(zip(axes, X.items(), strict=True)):
        knots = axis.knots if axis.is_number else np.arange(200)
        design = np.column_stack(
            [*(np.interp(x.fillna(0), knots, one) * x.notna() for one in np.eye(len(knots))), x.isna()]
        )
        measures, root = np.column_stack([y[at], np.abs(y[at])]), weights[:, None] ** 0.5
        np.testing.assert_allclose(
            curves[at, 2:].T, design @ np.linalg.lstsq(design * root, measures * root)[0], atol=1e-6
        )


@pytest.mark.parametrize(("most", "tolerance"), [(2**16, 1e-12), (300, 1e-4)])
def test_the_auc_is_scikit_learns_however_the_rows_are_parted(most, tolerance, monkeypatch):
    monkeypatch.setattr(score, "MOST_SCORES", most)
    rng = np.random.default_rng(0)
    chance, weights = np.append(rng.beta(0.3, 0.3, 2998), [0, 1]), rng.random(3000)
    y, profiles = 1.0 * (rng.random(3000) < chance), people(rng, 3000)

    def of(span):
        outcomes = Outcomes(y[None, span], chance[None, span], y[None, span])
        return score.ScoreHistogram.of(encoded(profiles.take(span), weights[span], outcomes=outcomes))

    whole, parted = of(slice(None)), of(slice(100)) + of(slice(100, 100)) + of(slice(100, None))
    assert whole.auc == pytest.approx(roc_auc_score(y, chance, sample_weight=weights), abs=tolerance * 5)
    assert (parted.auc, len(parted.keys) <= most) == (pytest.approx(whole.auc, abs=1e-12), True)
