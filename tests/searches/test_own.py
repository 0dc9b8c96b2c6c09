"""A researcher's own oracle or search, carried into a confirmed audit."""

import json
import re
import zipfile

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import fidjax
from fidjax import engine, followup
from fidjax.encoding.profiles import Profiles
from fidjax.encoding.subgroups import Rule, Threshold, Union, from_plain, to_plain
from fidjax.searches.distil import as_subgroup
from fidjax.searches.problems import Space
from tests.helpers import same_audit, select

SIGNED = {"measure": "signed", "sizes": [(0.05, 0.3), "auto"]}


@pytest.fixture(scope="module")
def crossed(planted):
    """High for young women and old men: no threshold and no single rule holds them."""
    people = planted.sensitive
    group = np.where(people["sex"] == "female", people["age"] <= 45, people["age"] > 56)
    return {"f": np.random.default_rng(0).normal(size=4000) * 0.3 + 2 * group}, people, group


@pytest.mark.parametrize("tree", [DecisionTreeRegressor, DecisionTreeClassifier])
@pytest.mark.slow
def test_a_tree_oracles_subgroup_is_confirmed_worded_and_saved(tree, crossed, held, tmp_path):
    values, people, group = crossed
    audit = fidjax.search(values, people, oracle=tree(max_depth=4), holdout=held, **SIGNED)
    top = audit.findings.iloc[0]
    inside = select(top["in_words"], people)
    assert len(top["in_words"].split(", or ")) == 2
    assert (inside != group).sum() <= 1  # a classifier follows the noise in a cell of one row
    assert top["method"] == f"oracle ({tree.__name__})"
    assert top["fid"] == pytest.approx(values["f"][held & inside].mean() - values["f"][held].mean())
    audit.save(tmp_path / "audit.fidjax")
    with zipfile.ZipFile(tmp_path / "audit.fidjax") as archive:
        assert json.loads(archive.read("audit.json"))["info"]["options"]["oracle"] == tree.__name__
    same_audit(loaded := fidjax.load(tmp_path / "audit.fidjax"), audit, 0)
    np.testing.assert_array_equal(loaded.members(top.name, people), inside)
    loaded.report(tmp_path / "report.html")
    assert "age ≤ 45 and sex = female" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_least_squares_gives_one_audit_however_it_is_wrapped(planted, noisy):
    def wrapped(profiles, mass):
        oracle = engine.least_squares(profiles, mass)
        return lambda outside, inside: oracle(outside, inside)

    options = {"method": "game", "measure": "signed", "sizes": [(0.1, 0.2)]}
    ours, plain, slow = (
        fidjax.search(noisy[["x1"]], planted.sensitive, oracle=oracle, **options)
        for oracle in (None, engine.least_squares, wrapped)
    )
    pd.testing.assert_frame_equal(*(one.candidates.drop(columns="method") for one in (plain, slow)))
    assert plain.candidates["rounds"].tolist() == ours.candidates["rounds"].tolist()
    # Prices reach the cut at the band's edge, and the sweep tries every cut.
    ratio = plain.candidates["train_fid"] / ours.candidates["train_fid"]
    assert ratio.between(0.8, 1 + 1e-9).all()
    assert len(followup.convergence(slow, 1)) == slow.candidates.at[1, "rounds"]


def test_a_search_gets_the_training_cells_and_keeps_its_own_rows(planted, noisy, held):
    seen, weights = [], np.random.default_rng(0).uniform(0.5, 2, 4000)

    def by_the_game(cells):
        seen.append(cells)
        oracle = engine.least_squares(cells.profiles, cells.mass)
        seen.append(engine.solve_games(oracle, cells.mass, cells.sums, cells.bands))
        return seen[-1].best

    values = noisy[["x1", "x2"]] + 3
    audit = fidjax.search(values, planted.sensitive, method=by_the_game, sizes="paper", holdout=held, weights=weights)
    cells, games = seen[:2]
    by_cell = values.mul(weights, axis=0).join(planted.sensitive)[~held].groupby(["age", "sex", "race"]).sum()
    np.testing.assert_allclose(cells.sums[:, cells.columns.index(("x2", "signed"))], by_cell["x2"])
    np.testing.assert_array_equal(cells.profiles[:, cells.terms.index("sex = male")], cells.attributes["sex"] == "male")
    np.testing.assert_allclose(audit.candidates["train_fid"], games.fid.ravel())
    for id in audit.candidates.query("status == 'ok'").index:
        np.testing.assert_array_equal(audit.members(id, cells.attributes), games.best.reshape(40, -1)[id])
    assert (audit.findings["method"].iloc[0], audit.info["options"]["method"]) == ("by_the_game", "by_the_game")


@pytest.mark.slow
def test_another_subgroup_function_of_lin_fid_ends_in_a_finding(planted):
    def bump(centre, profiles):
        return jnp.exp(-(((profiles[:, 0] - centre) / 8) ** 2))

    def by_bump(cells):
        return engine.solve_linear(cells.profiles, cells.grams, cells.bands, subgroup=bump, start=47.0).members

    X, middle = planted.X[["x2", "x3"]], planted.X["age"].between(49, 53)
    y = X["x3"] + (1 + 2 * middle) * (X["x2"] - 100) + np.random.default_rng(0).normal(size=4000)
    audit = fidjax.audit(
        X, y, sensitive=planted.X[["age"]], notion="linear", method=by_bump, checks=(), sizes=[(0.25, 0.3)]
    )
    top = audit.findings.iloc[0]
    assert (top["feature"], top["subgroup"]) == ("x2", "48 < age ≤ 53")
    assert top["in_subgroup"] == pytest.approx(3, abs=0.1)


def everywhere(members):
    return lambda cells: np.broadcast_to(members(cells), (len(cells.columns), len(cells.bands), 2, len(cells.mass)))


def test_a_subgroup_outside_its_band_is_marked(planted, noisy):
    older = everywhere(lambda cells: cells.attributes["age"] > 60)
    table = fidjax.search(noisy[["x1"]], planted.sensitive, method=older, measure="signed", sizes="paper").candidates
    assert table.groupby("status")["band_low"].unique().map(list).to_dict() == {
        "ok": [0.05],
        "the search's subgroup lies outside the band": [0.01, 0.1, 0.15, 0.2],
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": lambda cells: cells.mass > 1}, "shape"),
        ({"method": everywhere(lambda cells: 1.5)}, "outside 0 to 1"),
        ({"method": lambda cells: engine.sweep(cells.sums.T, cells.mass, cells.sums)}, "returned a Cut"),
        ({"oracle": lambda profiles, mass: jnp.subtract}, "not a score"),
        ({"oracle": jnp.greater}, r"makes an oracle from \(profiles, mass\)"),
        ({"oracle": "tree"}, "scikit-learn estimator"),
        ({"oracle": DecisionTreeRegressor(), "method": "rule"}, "Leave out method"),
    ],
)
def test_mistakes_are_named(options, message, planted, noisy):
    with pytest.raises(fidjax.InputError, match=message):
        fidjax.search(noisy[["x1"]], planted.sensitive, sizes="auto", **options)


def space_of(table):
    kinds = {name: "number" if column.dtype.kind in "if" else "category" for name, column in table.items()}
    profiles, cell = Profiles.of(table, kinds).distinct()
    return Space(profiles, np.bincount(cell).astype(float)), cell


@pytest.mark.parametrize("seed", range(12))
def test_any_set_of_cells_is_written_exactly(seed):
    rng = np.random.default_rng(seed)
    levels = {"n": [-1, 0, 0.25, 7, 1e9, np.nan], "c": [*"abcdefg", None], "s": ["f", "m"], "k": [0.1, 0.1 + 1e-12, 3]}
    table = pd.DataFrame({name: rng.choice(choices, 150) for name, choices in list(levels.items())[seed % 3 :]})
    space, cell = space_of(table)
    inside = rng.permutation(len(space.mass)) <= rng.integers(len(space.mass) - 1)
    subgroup = as_subgroup(space, inside)
    np.testing.assert_array_equal(
        from_plain(json.loads(json.dumps(to_plain(subgroup)))).members(space.profiles), inside
    )
    np.testing.assert_array_equal(select(str(subgroup), table), inside[cell])


@pytest.mark.parametrize(
    ("query", "kind", "text"),
    [
        ("a > 3 and c in ['x', 'y']", Rule, "a > 3 and c in {x, y}"),
        ("a + b > 9", Threshold, "a + b > 9.5"),
        ("a < 2 or a > 7", Union, None),
    ],
)
def test_a_simple_set_is_written_simply(query, kind, text):
    table = pd.MultiIndex.from_product([range(10), range(10), list("wxyz")], names=list("abc")).to_frame(index=False)
    space, _ = space_of(table)
    subgroup = as_subgroup(space, space.profiles.as_table().eval(query).to_numpy())
    assert isinstance(subgroup, kind)
    assert sorted(str(subgroup).split(", or ")) == ([text] if text else ["a > 7", "a ≤ 1"])


def test_a_union_is_told_without_the_rules_of_a_handful(planted, noisy):
    odd = everywhere(lambda cells: cells.attributes.eval("age > 55 or (age < 33 and sex == 'male')"))
    values = {"f": noisy["x3"] + 2 * (planted.X["age"] > 55)}
    top = fidjax.search(values, planted.sensitive, method=odd, measure="signed", sizes="auto").findings.iloc[0]
    assert re.fullmatch(r"(roughly )?age > 55, or age ≤ 3[12] and sex = male( \(9\d% overlap\))?", top["subgroup"])
    assert top["in_words"].startswith("roughly age > 55 (9")
