import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import fidjax
from fidjax.encoding.profiles import Profiles
from fidjax.encoding.subgroups import Interval, Levels, Rule
from fidjax.followup import recurrence
from fidjax.searches.noise import RowNoise
from fidjax.searches.problems import Space
from fidjax.searches.stability import RESAMPLES, Finding, Resampled, overlaps
from tests.helpers import noting
from tests.leads import tables

QUICK = {"method": "rule", "sizes": "auto", "measure": "signed"}


def test_a_resamples_winner_is_the_best_rule_of_all():
    rng = np.random.default_rng(0)
    number, level = np.indices((6, 4)).reshape(2, -1)
    space = Space(Profiles({"number": 1.0 * number, "level": level}, {"level": tuple("abcd")}), np.ones(24))
    subgroup = Rule((Interval("number", 2.5, None), Levels("level", ("a", "b"))))
    found = space.inside(subgroup)
    totals = 2.0 * ((number >= 4) & (level % 2 == 0)) + 0.1 * rng.normal(size=(RESAMPLES, 24))
    totals -= totals.mean(1, keepdims=True)
    rules = [
        (number >= low) & (number <= high) & np.isin(level, levels)
        for low, high in itertools.combinations_with_replacement(range(6), 2)
        for count in (1, 2, 3)
        for levels in itertools.combinations(range(4), count)
    ]
    best = [max(rules, key=lambda rule: own @ rule / np.sqrt(rule.mean() * (1 - rule.mean()))) for own in totals]
    finding = Finding(totals[0], None, None, subgroup, (), 1, (0, 0.9))
    found_z = 100.0 * (np.arange(RESAMPLES) == RESAMPLES - 1)
    resampled = Resampled(totals[None], (space.share * found)[None], found_z[None])
    expected = [*((rule & found).sum() / (rule | found).sum() for rule in best[:-1]), 1]
    np.testing.assert_allclose(overlaps(space, [finding], resampled)[0], expected)


@pytest.mark.parametrize("size", [1, 10])
def test_a_sample_shows_the_noise_of_the_whole(size):
    rng, keys = np.random.default_rng(0), np.arange(200_000) // size
    residuals, drawn = rng.normal(size=200_000)[keys] + rng.normal(size=200_000), rng.random(200_000) < 0.2
    noise = RowNoise(np.unique(keys[drawn], return_inverse=True)[1], np.unique(keys[drawn]), 0.2)
    assert noise.deviation(residuals[drawn]) == pytest.approx(np.linalg.norm(np.bincount(keys, residuals)), rel=0.03)


@pytest.fixture(scope="module")
def mixed():
    """One column has a sharp group. Of the other, the band holds only an arbitrary piece."""
    rng = np.random.default_rng(0)
    people = pd.DataFrame(
        {
            "age": rng.integers(18, 80, 4000),
            "sex": rng.choice(["f", "m"], 4000),
            "town": rng.choice(list("abcdefgh"), 4000),
        }
    )
    values = pd.DataFrame(rng.normal(size=(4000, 2)), columns=["sharp", "piece"])
    values += 2 * np.column_stack([people["age"] > 75, people["sex"] == "f"])
    return fidjax.search(values, people, **(QUICK | {"sizes": [(0.06, 0.1)]}))


def test_stability_and_recurrence_tell_a_sharp_group_from_an_arbitrary_one(mixed, tmp_path):
    findings = mixed.findings.query("direction > 0")
    sharp, piece = (findings.index[findings["feature"] == name][0] for name in ("sharp", "piece"))
    assert findings.at[sharp, "stability"] == 1
    assert findings.at[piece, "stability"] <= 0.6
    assert ["uncertain" in mixed.describe(id) for id in (sharp, piece)] == [False, True]
    assert "stable" in repr(mixed)
    again = recurrence(mixed, 3)
    assert (again.at[sharp, "recurs"], again.index.tolist()) == (1, mixed.findings.index.tolist())
    assert again.at[piece, "overlap"] < 0.6 < again.at[sharp, "overlap"]
    mixed.save(tmp_path / "audit.fidjax")
    assert fidjax.load(tmp_path / "audit.fidjax").findings["stability"].equals(mixed.findings["stability"])


@noting("No candidate could be tested")
def test_a_plain_fault_is_a_stable_lead_that_recurs():
    X = tables.people(3000)
    audit = tables.recording(X.assign(pay=X["pay"].mask(tables.older_women(X))))
    assert audit.leads["stability"].tolist() == [1]
    assert recurrence(audit, 2).to_numpy().tolist() == [["recording", "pay", "age > 45 and sex = f", 1, 1]]


def test_a_model_that_was_fitted_on_the_named_split_is_fitted_again_for_another(monkeypatch):
    rng, held, fits = np.random.default_rng(0), np.arange(1000) % 4 == 0, []
    X = pd.DataFrame({"age": rng.integers(18, 80, 1000), "x": rng.normal(size=1000)})
    y = X["age"] + X["x"] + rng.normal(size=1000)
    model, fit = LinearRegression().fit(X[~held], y[~held]), LinearRegression.fit
    options = {"sensitive": "age", "holdout": held, "checks": (), **QUICK}
    audit = fidjax.audit(X, y, model=model, **options)
    monkeypatch.setattr(LinearRegression, "fit", lambda self, X, y: fits.append(tuple(X.index)) or fit(self, X, y))
    assert recurrence(audit, 2)["recurs"].min() == 1
    assert len(set(fits)) == 2
    with pytest.raises(fidjax.InputError, match="cannot be fitted again"):
        recurrence(fidjax.audit(X, y, model=lambda x: x[:, 0], notion="integrated", **options))
