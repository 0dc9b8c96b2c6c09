"""Each kind of flaw, put into a sound table under a name that says nothing."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.flaws import sound_table
from fidjax.checks.flaws import KINDS, find_flaws, ranked
from fidjax.checks.flaws.column import Column, ColumnRole
from fidjax.checks.flaws.repeats import key_flaw, repeated_key
from fidjax.checks.flaws.table import BinnedTable
from fidjax.encoding.columns import ROW, kind_of, read_columns
from fidjax.encoding.one_hot import one_hot_blocks

ROWS = 4000
ROLES = {"y": ColumnRole.TARGET, ROW: ColumnRole.OTHER, **dict.fromkeys(("age", "sex", "race"), ColumnRole.ATTRIBUTE)}


def binned(frame):
    frame = frame.reset_index(drop=True)
    profiles = read_columns(frame, {name: kind_of(column, False, None) for name, column in frame.items()})
    return BinnedTable(
        profiles, [Column.of(profiles, name, ROLES.get(name, ColumnRole.FEATURE)) for name in profiles.columns]
    )


def flaws_of(frame):
    table = binned(frame)
    key = repeated_key(table.columns, 1.0)
    flaws = find_flaws(table, key and key_flaw(key, 1.0, None), {}, len(frame))
    counts = [flaw.sighting.counts(table.profiles) for flaw in flaws]
    rows = [
        (one.kind, [column.name for column in one.columns], str(one.where), own.marked, one.tell(own), one.picture())
        for one, own in ((flaws[at], counts[at]) for at in ranked(flaws, counts))
    ]
    return pd.DataFrame(rows, columns=["kind", "columns", "where", "rows", "summary", "picture"])


@pytest.fixture
def X():
    table = sound_table(3, ROWS)
    return table.assign(site=np.random.default_rng(1).choice(["east", "north", "south", "west"], ROWS))


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def test_the_gram_matrix_is_every_pair_of_columns_table_of_counts(X):
    table = binned(X.assign(gamma=X["gamma"].mask(X["age"] > 60))[:1234])
    indicators = np.hstack([np.eye(column.bin_of[-1] + 1)[column.codes] for column in table.columns])
    for column, rows in table.paired.items():
        np.testing.assert_array_equal(table.gram[rows], indicators[:, table.bins(column)].T @ indicators)


def test_the_share_explained_is_goodman_and_kruskals_tau(X):
    table = binned(X.assign(region=X["site"].where(X["answer"] > 2, "east"))[["site", "region"]])
    shares = pd.crosstab(*(table.profiles.columns[name] for name in ("site", "region")), normalize=True).to_numpy()
    within, whole = (shares**2 / shares.sum(1, keepdims=True)).sum(), (shares.sum(0) ** 2).sum()
    assert table.explained[table.columns[2]][1] == pytest.approx((within - whole) / (1 - whole), abs=0.002)


@pytest.mark.parametrize("seed", range(6))
def test_a_sound_table_has_no_flaw(seed):
    assert flaws_of(sound_table(seed, (500, 3000)[seed % 2]))["summary"].tolist() == []


def late(X):
    return X["day"] > "2022-01-01"


FAULTS = {
    "blanks at a site": ("missing", "gamma", "site = west", lambda X, _: X["gamma"].mask(X["site"] == "west")),
    "an empty column": ("missing", "gamma", "", lambda X, _: np.nan),
    "a constant": ("missing", "gamma", "", lambda X, _: 4),
    "a blank attribute": ("missing", "age", "", lambda X, rng: X["age"].mask(rng.random(ROWS) < 0.03)),
    "a word for missing": ("missing", "site", "", lambda X, rng: X["site"].mask(rng.random(ROWS) < 0.2, "Unknown")),
    "0 at a site": ("disguised", "positive", "site = west", lambda X, _: X["positive"].mask(X["site"] == "west", 0)),
    "−1": ("disguised", "geometric", "", lambda X, rng: X["geometric"].mask(rng.random(ROWS) < 0.05, -1)),
    "9999": ("disguised", "gamma", "", lambda X, rng: X["gamma"].mask(rng.random(ROWS) < 0.02, 9999)),
    "the mean": ("disguised", "normal", "", lambda X, rng: X["normal"].mask(X.index % 9 == 0, X["normal"].mean())),
    "a top code": ("capped", "income", "", lambda X, _: X["income"].clip(upper=X["income"].quantile(0.93))),
    "rounding": (
        "heaped", "positive", "",
        lambda X, rng: (rng.normal(130, 18, ROWS) / (step := rng.choice([1, 5], ROWS))).round() * step,
    ),
    "slips": ("impossible", "positive", "", lambda X, _: X["positive"].mask(X.index % 500 == 7, X["positive"] * 10)),
    "pounds": ("unit", "positive", "site = west", lambda X, _: X["positive"] * np.where(X["site"] == "west", 12, 1)),
    "cents": ("unit", "income", "day after 2022-01-01", lambda X, _: X["income"] * np.where(late(X), 100, 1)),
    "a cut-off date": ("selection", "y", "day after 2022-01-01", lambda X, _: X["y"].mask(late(X), 1)),
    "no women": ("selection", "sex", "day after 2022-01-01", lambda X, _: X["sex"].mask(late(X), "m")),
    "a leak": ("leak", "gamma", "", lambda X, rng: X["y"] * 10 + rng.normal(size=ROWS)),
    "a leak by blanks": ("leak", "gamma", "", lambda X, _: X["gamma"].where(X["y"] == 1)),
    "a copy in another unit": ("copy", "gamma", "", lambda X, _: X["exponential"] * 2.54),
    "a proxy": ("proxy", "flag", "", lambda X, rng: 1 * ((X["sex"] == "f") ^ (rng.random(ROWS) < 0.07))),
}  # fmt: skip


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_one_flaw_with_its_kind_column_and_place(X, rng, name):
    kind, column, where, spoil = FAULTS[name]
    (flaw,) = flaws_of(X.assign(**{column: spoil(X, rng)})).itertuples()
    assert (flaw.kind, flaw.where) == (kind, where)
    assert column in flaw.columns
    assert column in flaw.summary
    assert np.isfinite(flaw.picture.bars["height"]).all()


def test_every_kind_has_a_case():
    assert {kind for kind, *_ in FAULTS.values()} | {"repeats"} == set(KINDS)


def test_all_values_that_lie_far_out_are_counted(X):
    X.loc[[5, 50, 500], "positive"], X.loc[[9, 90], "positive"] = 5000, -3000
    assert flaws_of(X)[["kind", "rows"]].to_numpy().tolist() == [["impossible", 5]]


def test_after_one_place_another_is_found(X, rng):
    is_zero = (X["site"] == "west") | ((X["site"] == "east") & (rng.random(ROWS) < 0.25))
    flaws = flaws_of(X.assign(positive=X["positive"].mask(is_zero, 0)))
    assert flaws["where"].tolist() == ["site = west", "site = east"]
    assert flaws["rows"].sum() == is_zero.sum()


def test_the_order_of_the_rows_can_be_the_place(X):
    X = X.drop(columns=["day", "id"])
    X.loc[1000:1499, "gamma"] = np.nan
    assert flaws_of(X)["where"].tolist() == ["999 < (row number) ≤ 1499"]


def test_columns_that_are_blank_together_are_one_story(X, rng):
    X.loc[rng.random(ROWS) < 0.3, ["gamma", "student", "positive"]] = np.nan
    assert list(map(set, flaws_of(X)["columns"])) == [{"gamma", "student", "positive"}]


def test_a_leak_comes_first_with_its_relatives_and_a_blank_that_follows_a_column_last(X, rng):
    X = X.assign(gamma=X["gamma"].where(X["flag"] == 1), geometric=X["geometric"].mask(X.index % 20 == 0, -1))
    flaws = flaws_of(X.assign(sentence=X["y"] * rng.integers(1, 9, ROWS), jailed=X["y"] * (rng.random(ROWS) < 0.8)))
    assert flaws["kind"].tolist() == ["leak", "disguised", "missing"]
    assert flaws["columns"][0] == ["sentence", "jailed"]
    assert "merely follows flag" in flaws["summary"][2]


@pytest.mark.parametrize("spell", [lambda key: key, lambda key: [f"k{one:x}" for one in key]])
def test_a_key_is_known_by_what_it_fixes(X, rng, spell):
    person = rng.integers(0, 1500, ROWS)
    visits = X.assign(**X.loc[person, ["age", "sex", "race"]].reset_index(drop=True))
    named = visits.assign(k=spell(rng.permutation(1500)[person]), patient_id=rng.integers(0, 1500, ROWS))
    assert flaws_of(named)[["kind", "columns"]].to_numpy().tolist() == [["repeats", ["k"]]]


def test_copied_rows_are_told_but_not_rows_that_coincide_by_chance(X):
    X = X.drop(columns="id")
    doubled = flaws_of(pd.concat([X, X[:400]]).sort_values("day"))
    assert doubled["kind"].tolist() == ["repeats"]
    assert "9.1% of the rows are copies" in doubled["summary"][0]
    assert flaws_of(X[["sex", "race", "answer", "flag", "y"]]).empty


def test_a_one_hot_block_is_one_row_whatever_its_columns_are_called(X):
    block = pd.get_dummies(X.pop("site"), dtype=int).set_axis(["p", "q7", "r_1", "s"], axis=1)
    assert flaws_of(X.join(block))[["kind", "columns"]].to_numpy().tolist() == [["copy", list(block)]]


def test_flags_that_never_meet_by_a_fault_are_no_block(rng):
    is_female = rng.random(ROWS) < 0.5
    flags = np.array([is_female, (rng.random(ROWS) < 0.6) & ~is_female], float)
    assert one_hot_blocks(flags @ flags.T, ROWS) == []
    flags[1] = ~is_female
    assert one_hot_blocks(flags @ flags.T, ROWS) == [[0, 1]]


def test_a_value_of_fewer_than_five_people_is_not_quoted(X):
    X.loc[[5, 50], "income"] = 987_654_321
    (flaw,) = flaws_of(X).itertuples()
    assert flaw.rows == 2
    assert "987" not in flaw.summary + flaw.picture.bars.to_string()


@pytest.mark.parametrize("seed", range(3))
def test_names_and_the_order_of_the_columns_do_not_matter(X, seed):
    X = X.assign(gamma=X["gamma"].mask(X["site"] == "west"), positive=X["positive"].mask(X.index % 9 == 0, 0))
    order = np.random.default_rng(seed).permutation(X.columns)
    names = {name: f"age_{at}" for at, name in enumerate(order) if name not in ROLES}
    plain, renamed = flaws_of(X), flaws_of(X[order].rename(columns=names))
    assert renamed[["kind", "rows"]].equals(plain[["kind", "rows"]])
    assert renamed["columns"].tolist() == [[names[name] for name in own] for own in plain["columns"]]
