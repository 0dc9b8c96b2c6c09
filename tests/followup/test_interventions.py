import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression

import fidjax
from fidjax import followup
from tests.helpers import noting

pytestmark = noting("exact copies")

QUICK = {"method": "marginal", "sizes": "auto", "checks": ()}
ROWS = 3000
HELD = np.arange(ROWS) % 3 == 0


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(ROWS, 3)), columns=["a", "b", "noise"])
    people = pd.DataFrame({"site": rng.choice(["new", "old"], ROWS, p=[0.3, 0.7])})
    return X, (2 * X["a"] + X["b"] + rng.logistic(size=ROWS) > 0).astype(int), people, people["site"] == "new"


def audit_of(X, y, people, model, **options):
    return fidjax.audit(X, y, sensitive=people, model=model, holdout=HELD, **QUICK, **options)


def limits(table, metric, side):
    return table.loc[metric, "effect"][[side, f"{side}_low", f"{side}_high"]].tolist()


def test_the_refit_is_not_credited_to_dropping_noise(table):
    X, y, people, inside = table
    stale = LogisticRegression().fit(X, 1 * (X["a"] > 1))
    result = followup.drop_feature(audit_of(X, y, people, stale), inside, "noise")
    assert result.at["accuracy", ("after", "everyone")] > result.at["accuracy", ("before", "everyone")] + 0.1

    def is_right(columns):
        model = LogisticRegression().fit(X.loc[~HELD, columns], y[~HELD])
        return 1.0 * (model.predict(X.loc[HELD, columns]) == y[HELD])

    control, after = is_right(list(X)), is_right(["a", "b"])
    assert result.at["accuracy", ("control", "everyone")] == pytest.approx(control.mean())
    effect, low, high = limits(result, "accuracy", "everyone")
    assert low < 0 < high
    np.testing.assert_allclose([low, high], stats.ttest_rel(after, control).confidence_interval(), atol=2e-3)
    assert effect == pytest.approx((after - control).mean(), abs=2e-3)


def test_paired_intervals_match_scipy_for_a_regression(table):
    X, _, people, inside = table
    y = X["a"] * np.where(inside, -1, 1) + X["noise"].sample(frac=1, random_state=0).to_numpy()
    result = followup.separate_model(audit_of(X, y, people, LinearRegression()), inside)
    rows = HELD & inside
    after, control = (
        LinearRegression().fit(X[own], y[own]).predict(X[rows]) - y[rows] for own in (~HELD & inside, ~HELD)
    )
    expected = stats.ttest_rel(after.abs(), control.abs()).confidence_interval()
    np.testing.assert_allclose(limits(result, "mean absolute error", "subgroup")[1:], expected)
    assert limits(result, "RMSE", "subgroup")[0] == pytest.approx((after**2).mean() ** 0.5 - (control**2).mean() ** 0.5)
    assert limits(result, "bias", "others") == [0, 0, 0]


@pytest.mark.slow
def test_a_persons_rows_count_once_in_the_paired_interval(table):
    X, y, people, inside = (own.loc[own.index.repeat(4)].reset_index(drop=True) for own in table)
    options = {"sensitive": people, "model": LogisticRegression(), "holdout": np.repeat(HELD, 4), **QUICK}
    widths = [
        np.ptp(limits(followup.drop_feature(audit, inside, "b"), "accuracy", "everyone"))
        for audit in (fidjax.audit(X, y, **options), fidjax.audit(X, y, groups=X.index // 4, **options))
    ]
    assert widths[1] == pytest.approx(2 * widths[0], rel=0.15)


def test_blanking_a_reversed_column_helps_its_group(table):
    X, y, people, inside = table
    X = X.assign(a=X["a"].mask(inside, -X["a"]))
    boosted = audit_of(X, y, people, HistGradientBoostingClassifier(max_iter=30, max_depth=3))
    assert limits(followup.blank_feature(boosted, inside, "a"), "accuracy", "subgroup")[1] > 0.1

    with pytest.warns(fidjax.FidjaxWarning, match="takes no missing values"):
        result = followup.blank_feature(audit_of(X, y, people, LogisticRegression()), inside, "a")
    filled = X.assign(a=X["a"].mask(inside, X["a"][~HELD & ~inside].quantile(0.5, "nearest")))
    by_hand = LogisticRegression().fit(filled[~HELD], y[~HELD]).score(filled[HELD], y[HELD])
    assert result.at["accuracy", ("after", "everyone")] == pytest.approx(by_hand)
    assert result.at["FID", ("effect", "subgroup")] == pytest.approx(
        result.at["FID", ("after", "subgroup")] - result.at["FID", ("control", "subgroup")]
    )


@pytest.mark.parametrize("dtype", ["category", "boolean", bool, object, "Int64", int])
def test_any_kind_of_column_can_be_blanked(table, dtype):
    X, y, people, inside = table
    X = X.assign(a=(X["a"] > 0).astype(dtype))
    assert limits(followup.blank_feature(audit_of(X, y, people, None), inside, "a"), "accuracy", "subgroup")[2] < 0


def test_leaving_out_lost_labels_helps_the_others(table):
    X, y, people, inside = table
    y = y.mask(inside, 0)
    result = followup.drop_labels(audit_of(X, y, people, LogisticRegression()), inside)
    model, others = LogisticRegression().fit(X[~HELD & ~inside], y[~HELD & ~inside]), HELD & ~inside
    assert result.at["accuracy", ("after", "others")] == pytest.approx(model.score(X[others], y[others]))
    assert limits(result, "accuracy", "others")[1] > 0


def test_every_follow_up_takes_a_mask(table):
    X, y, people, _ = table
    X = X.assign(a=X["a"] + (people["site"] == "new"))
    audit = audit_of(X, y, people, LogisticRegression(), output="margin")
    id = audit.findings.index[0]
    mask, (feature, measure) = audit.members(id, people) > 0, audit.findings.loc[id, ["feature", "measure"]]
    pd.testing.assert_frame_equal(followup.drop_feature(audit, mask, feature)[:5], followup.drop_feature(audit, id)[:5])
    pd.testing.assert_frame_equal(followup.separate_model(audit, mask), followup.separate_model(audit, id)[:5])
    notions = followup.other_notions(audit, mask, ["grad", "linear"])
    assert set(notions["feature"]) == set(X)
    by_id = followup.other_notions(audit, id, ["linear"])
    assert notions.loc["linear"].set_index("feature").at[feature, "fid"] == pytest.approx(by_id["fid"].item())
    beside = followup.marginal(audit, mask).set_index(["feature", "measure"]).loc[feature, measure]
    assert beside["fid"] == pytest.approx(beside["marginal_fid"])
    for call, given, words in [
        (followup.convergence, mask, "no path"),
        (followup.drop_feature, mask, "names no feature"),
        (followup.drop_labels, mask / 2, "True or False"),
        (followup.drop_labels, mask | True, "Everyone else has 0"),
    ]:
        with pytest.raises(fidjax.InputError, match=words):
            call(audit, given)
