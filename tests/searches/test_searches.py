import itertools

import numpy as np
import pandas as pd
import pytest

import fidjax
from fidjax.searches.choose import RULE_TOLERANCE
from fidjax.searches.complexity import charge, length
from tests.helpers import noting, same_audit, select

pytestmark = noting("No candidate could be tested")


def objective(table):
    scale = np.where(table["size_free"], np.sqrt(table["train_size"] / (1 - table["train_size"])), 1)
    return (table["direction"] * table["train_fid"] * scale).fillna(-np.inf)


def conditions(column):
    if column.dtype.kind == "f":
        values = np.unique(column.dropna())
        yield from (column.between(a, b) for a, b in itertools.combinations_with_replacement(values, 2))
        yield column.isna()
    else:
        levels = column.fillna("none")
        yield from (
            levels.isin(s) for k in range(1, levels.nunique()) for s in itertools.combinations(levels.unique(), k)
        )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("method", "depth"), [("rule", 3), ("marginal", 1)])
def test_rules_match_brute_force(seed, method, depth):
    rng = np.random.default_rng(seed)
    choices = {"n": [1, 2.5, 3, 7, 9, np.nan], "c": ["a", "b", "c", None], "s": ["f", "m"], "k": [0.0, 1, 2]}
    table = pd.DataFrame({name: rng.choice(levels, 400) for name, levels in choices.items()})
    values, weights = rng.normal(size=400), rng.uniform(0.5, 2, 400)
    found = fidjax.search({"f": values}, table, method=method, measure="signed", holdout=0, weights=weights).candidates
    each = [[mask.to_numpy() for mask in conditions(column)] for _, column in table.items()]
    chosen = (c for k in range(1, depth + 1) for c in itertools.combinations(each, k))
    masks = np.array([np.logical_and.reduce(parts) for menus in chosen for parts in itertools.product(*menus)])
    masks = masks[masks.any(1) & ~masks.all(1)]
    sizes, fids = (
        masks @ weights / weights.sum(),
        masks @ (weights * values) / (masks @ weights) - np.average(values, weights=weights),
    )
    for (_, row), ours in zip(found.iterrows(), objective(found), strict=True):
        scores = row["direction"] * fids * (np.sqrt(sizes / (1 - sizes)) if row["size_free"] else 1)
        assert ours == pytest.approx(
            scores[(sizes >= row["band_low"]) & (sizes <= row["band_high"])].max(initial=-np.inf)
        )
    assert set(found["method"].dropna()) == {f"{method} (exact)"}


@pytest.fixture(scope="module")
def awkward(planted):
    """Every row distinct, many levels, gaps, a share and a flag."""
    rng = np.random.default_rng(2)
    return planted.sensitive.assign(
        age=(planted.X["age"] + rng.random(4000)).mask(rng.random(4000) < 0.05),
        race=planted.X["race"].mask(rng.random(4000) < 0.05),
        city=rng.choice([f"c{at}" for at in range(40)], 4000),
        ancestry=rng.random(4000),
        veteran=rng.random(4000) < 0.1,
    )


@pytest.mark.slow
@pytest.mark.parametrize("which", ["plain", "awkward"])
def test_every_method_reports_exactly_what_it_prints(which, planted, awkward, noisy, held):
    table = planted.sensitive if which == "plain" else awkward
    weights, scores, lengths = np.random.default_rng(0).uniform(0.2, 3, 4000), {}, {}
    for method in ("game", "threshold", "rule", "marginal", "best"):
        found = fidjax.search(noisy[["x1", "x2"]], table, method=method, holdout=held, weights=weights)
        scores[method] = objective(found.candidates)
        lengths[method] = np.array([length(one) if one else 0 for one in found.run.searched.subgroups])
        for id, row in found.candidates.query("status == 'ok'").iterrows():
            inside = select(row["subgroup"], table)
            np.testing.assert_array_equal(inside, found.members(id, table), row["subgroup"])
            x = noisy[row["feature"]].abs() if row["measure"] == "magnitude" else noisy[row["feature"]]
            for side, prefix in ((~held, "train_"), (held, "")):
                assert row[f"{prefix}size"] == pytest.approx(np.average(inside[side], weights=weights[side]))
                if not np.isnan(row[f"{prefix}fid"]):
                    means = [np.average(x[rows], weights=weights[rows]) for rows in (side & inside, side)]
                    assert row[f"{prefix}fid"] == pytest.approx(means[0] - means[1])
            assert row["band_low"] - 1e-9 <= row["train_size"] <= row["band_high"] + 1e-9
            assert row["direction"] * row["train_fid"] <= row["direction"] * row["train_bound"] + 1e-9
    assert (scores["threshold"] >= scores["game"] - 1e-9).all()
    assert scores["threshold"].sum() > 1.05 * scores["game"].clip(0).sum()
    assert (scores["rule"] >= scores["marginal"] - 1e-9).all()
    for id, row in found.candidates.query("status == 'ok'").iterrows():
        x = (noisy[row["feature"]].abs() if row["measure"] == "magnitude" else noisy[row["feature"]])[~held]
        noise = np.linalg.norm(weights[~held] * (x - np.average(x, weights=weights[~held]))) / weights[~held].sum()
        to_z = (1 if row["size_free"] else np.sqrt(row["train_size"] / (1 - row["train_size"]))) / noise
        # The best may fall short of another only by the price of the terms that it saves.
        for other, tolerance in (("rule", 0), ("threshold", RULE_TOLERANCE)):
            own, theirs = scores["best"][id] * to_z, scores[other][id] * (1 - tolerance) * to_z
            saved = max(lengths[other][id] - lengths["best"][id], 0)
            assert theirs * abs(theirs) - own * abs(own) <= charge(table.shape[1]) * saved + 1e-6
    assert ("rule (beam)" in set(found.candidates["method"])) == (which == "awkward")


def test_the_game_method_is_the_best_cut_along_least_squares(planted, noisy):
    found = fidjax.search(
        noisy[["x1"]], planted.sensitive, method="game", measure="signed", sizes="paper", holdout=0
    ).candidates
    design, x = pd.get_dummies(planted.sensitive, dtype=float).to_numpy(), noisy["x1"].to_numpy()
    fitted = (design @ np.linalg.lstsq(design, x)[0]).round(10)
    for _, row in found.iterrows():
        groups = (row["direction"] * fitted >= cut for cut in np.unique(row["direction"] * fitted))
        best = max(
            row["direction"] * (x[g].mean() - x.mean())
            for g in groups
            if row["band_low"] <= g.mean() <= row["band_high"]
        )
        assert row["direction"] * row["train_fid"] == pytest.approx(best)
    assert found["solver"].notna().all()


def test_the_bound_is_the_best_cells_in_order():
    values, cells = np.repeat([5.0, 1, 0, -2], [5, 15, 70, 10]), np.repeat(list("abcd"), [5, 15, 70, 10])
    found = fidjax.search({"f": values}, {"c": cells}, sizes=[(0.1, 0.2)], measure="signed", holdout=0).candidates
    assert found["train_bound"].tolist() == pytest.approx([-2.2, 2.8])


def test_a_band_without_subgroups_and_a_constant_say_so(planted, noisy):
    found = fidjax.search(noisy.assign(x3=2.5), planted.X[["sex"]], sizes="paper")
    assert set(found.candidates["status"]) == {"no subgroup found in the band", "same mean for every profile"}
    assert found.candidates[["train_fid", "fid", "size"]].isna().all().all()
    assert "Not estimable" in repr(found)
    with pytest.raises(fidjax.InputError, match="no subgroup found"):
        found.members(0, planted.X)


def test_the_planted_threshold_is_sparse_round_and_told_by_cases(planted, noisy):
    top = fidjax.search(noisy.assign(x1=noisy["x1"] + 5 * planted.group), planted.sensitive).findings.iloc[0]
    assert top["subgroup"] == "age + 10·[race = hispanic] > 60.5"
    assert top["in_words"] == "race = hispanic and age > 50, or age > 60"


def test_a_threshold_over_two_numbers_is_told_by_its_closest_rule():
    table = pd.DataFrame(np.random.default_rng(0).integers(0, 20, (3000, 2)), columns=["a", "b"])
    group = (table["a"] + table["b"] > 27).to_numpy()
    top = fidjax.search({"f": 1.0 * group}, table, measure="signed").findings.iloc[0]
    rule, stated = top["in_words"].removeprefix("roughly ").removesuffix("% overlap)").split(" (")
    assert top["subgroup"] == "a + b > 27.5"
    assert (select(rule, table) & group).sum() / (select(rule, table) | group).sum() == pytest.approx(
        int(stated) / 100, abs=0.03
    )


@pytest.mark.slow
def test_units_and_the_budget_change_no_subgroup(planted, noisy):
    plain = fidjax.search(noisy, planted.sensitive)
    scaled = fidjax.search(noisy * 1e-7, planted.sensitive).candidates
    assert scaled["subgroup"].tolist() == plain.candidates["subgroup"].tolist()
    np.testing.assert_allclose(scaled["p_adjusted"], plain.candidates["p_adjusted"], rtol=1e-6)
    same_audit(fidjax.search(noisy, planted.sensitive, memory="1MB"), plain)


@noting("The table of groups has", "pool the rest")
def test_very_many_levels_are_pooled_with_a_note():
    rng = np.random.default_rng(0)
    town = pd.Series(rng.zipf(1.2, 6000) % 900).map("t{}".format)
    found = fidjax.search(
        {"f": rng.normal(size=6000) + 3 * (town == "t2")}, {"town": town}, measure="signed", sizes="auto"
    )
    assert found.members(found.findings.index[0], {"town": ["t2", "t1"]}).tolist() == [1, 0]
    assert any("commonest levels" in note for note in found.notes)
