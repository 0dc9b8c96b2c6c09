import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.multitest import multipletests

import fidjax
from benchmarks.quality import NOISES
from fidjax.inference import multiplicity
from tests.helpers import noting


@noting("stray value")
@pytest.mark.slow
@pytest.mark.parametrize("noise", NOISES)
def test_no_disparity_is_found_where_there_is_none(noise, planted):
    alarms, covered = 0, []
    for seed in range(40):
        values = NOISES[noise](np.random.default_rng(seed), (1000, 2))
        found = fidjax.search(values, planted.sensitive[:1000], method="marginal", seed=seed, negligible=0)
        alarms += len(found.findings) > 0
        covered += found.candidates.dropna(subset="ci_low").eval("ci_low <= 0 <= ci_high").tolist()
    assert alarms <= 4  # at a true rate of 5%, more happen one time in twenty
    assert np.mean(covered) >= 0.93


@noting("stray value")
@pytest.mark.slow
def test_intervals_cover_a_true_disparity_in_a_small_skewed_group():
    group, covered = np.arange(800) % 20 == 0, []
    for seed in range(100):
        values = np.random.default_rng(seed).lognormal(0, 1, 800) * np.where(group, 4, 1)
        options = {"method": "marginal", "measure": "signed", "sizes": [(0.01, 0.1)], "holdout": np.arange(800) >= 100}
        row = fidjax.search({"f": values}, {"g": group}, **options).candidates.iloc[1]
        covered.append(row["ci_low"] <= 3 * 0.95 * np.exp(0.5) <= row["ci_high"])
    assert np.mean(covered) >= 0.9


def test_the_permutation_test_matches_one_in_numpy():
    rng = np.random.default_rng(3)
    group, held = rng.random(600) < 0.2, np.arange(600) % 2 == 0
    x = rng.exponential(size=600) + 0.25 * group
    ours = fidjax.search({"f": x}, {"g": group}, measure="signed", sizes=[(0.1, 0.3)], holdout=held).candidates.iloc[1]

    def statistic(g):
        inside, outside = x[held][g], x[held][~g]
        pooled = x[held].var() * (1 / len(inside) + 1 / len(outside))
        return abs(inside.mean() - outside.mean()) / np.sqrt(
            max(pooled, inside.var() / len(inside) + outside.var() / len(outside))
        )

    expected = np.mean([statistic(rng.permutation(group[held])) >= statistic(group[held]) for _ in range(4000)])
    assert 0.005 < expected < 0.5
    assert ours["p_adjusted"] * multiplicity.SHORTLIST_SHARE == pytest.approx(
        expected, abs=3.5 * np.sqrt(expected / 800)
    )


def test_holm_matches_statsmodels():
    p = np.random.default_rng(0).random(30) ** 4
    np.testing.assert_allclose(multiplicity.holm(p).clip(max=1), multipletests(p, method="holm")[1])


def test_empty_candidates_do_not_eat_the_power(planted):
    values = np.random.default_rng(0).normal(size=(4000, 150))
    values[:, 77] += 0.33 * (planted.X["sex"] == "male")
    assert fidjax.search(values, planted.sensitive, method="marginal", negligible=0).findings["feature"].tolist() == [
        77
    ]


def test_findings_are_ranked_folded_and_not_negligible(planted, noisy):
    found = fidjax.search(noisy.assign(x3=1e-4 * (noisy["x3"] + 5 * planted.group)), planted.sensitive)
    assert found.findings[["feature", "measure"]].to_numpy().tolist() == [["x2", "magnitude"], ["x1", "signed"]]
    assert found.findings["impact_low"].is_monotonic_decreasing
    assert "negligible" in set(found.candidates.query("feature == 'x3'")["verdict"])
    assert set(found.candidates["duplicate_of"].dropna()) == set(found.findings.index)


def test_two_separate_groups_are_two_findings(planted, noisy):
    values = noisy["x3"] + 2 * (planted.X["age"] < 42) - 2 * (planted.X["age"] > 58)
    assert sorted(fidjax.search(values, planted.sensitive, measure="signed").findings["direction"]) == [-1, 1]


@noting("No candidate could be tested")
def test_too_few_held_out_rows_is_not_estimable(planted, noisy):
    found = fidjax.search(noisy, planted.sensitive, holdout=np.arange(4000) < 15, method="marginal")
    assert set(found.candidates["verdict"]) == {"not estimable"}
    assert found.candidates[["fid", "ci_low", "p_adjusted", "impact"]].isna().all().all()


def test_no_disparity_says_what_could_have_been_missed(planted, noisy):
    found = fidjax.search(noisy[["x3"]], planted.sensitive)
    assert found.findings.empty
    assert "could have been missed: for x3" in " ".join(repr(found).split())
    row = found.candidates.query("band_low == 0.1 and measure == 'signed'").iloc[0]
    assert row["detectable"] == pytest.approx(4.1 * np.sqrt((1 - row["size"]) / row["rows"]), rel=0.2)


def test_an_additive_model_has_values_and_no_use(planted):
    X = planted.X.assign(x2=planted.X["x2"] + planted.X["age"])
    values = pd.DataFrame(
        {"age": np.sin(X["age"] / 5), "x2": (X["x2"] - 150) / 9, "race": 1.0 * (X["race"] == "black")}
    )
    found = fidjax.search(values, planted.sensitive, features=X, checks=()).findings
    assert set(found["feature"]) == {"age", "x2", "race"}
    assert (found["fid_use"].abs() < 0.02 * found["fid"].abs()).all()
    assert fidjax.search(values, planted.sensitive, features=X, checks=(), part="use").findings.empty


def test_a_search_of_the_use_part_sees_past_the_values(planted):
    X = planted.X.assign(x2=planted.X["x2"] + planted.X["age"])
    values = pd.DataFrame({"x2": X["x2"] - 150 + 3 * (X["race"] == "black")})
    whole, use = (
        fidjax.search(values, planted.sensitive, features=X, checks=(), part=part).findings.iloc[0]
        for part in ("all", "use")
    )
    assert whole["kind"] == "values"
    assert (use["subgroup"], use["kind"]) == ("race = black", "use")
    assert np.isnan(fidjax.search(values, planted.sensitive, method="marginal").candidates["fid_use"]).all()


def test_a_users_own_fractional_subgroup(planted, noisy, held):
    found, share = fidjax.search(noisy, planted.sensitive, holdout=held, method="marginal"), 0.1 + 0.8 * planted.group
    table = found.evaluate(share).set_index(["feature", "measure"])
    assert table.at[("x1", "signed"), "in_subgroup"] == pytest.approx(
        np.average(noisy["x1"][held], weights=share[held])
    )
    assert table.at[("x1", "signed"), "p_adjusted"] < 1e-6 < 0.05 < table.at[("x3", "signed"), "p_adjusted"]
    for bad in (share * 2, share[:-1], share.sample(frac=1, random_state=0)):
        with pytest.raises(fidjax.InputError, match="mask"):
            found.evaluate(bad)
