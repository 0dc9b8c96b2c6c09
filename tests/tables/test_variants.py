"""Levels that differ only in Unicode form, letter case or spaces; and other things that are not what they look like."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import fidjax
from tests.helpers import noting

pytestmark = noting("Unicode form")

QUICK = {"method": "marginal", "sizes": "auto", "measure": "signed", "checks": ()}
rng = np.random.default_rng(0)
CLEAN = pd.DataFrame({"city": rng.choice(["Li\u00e8ge", "De Panne", "Gent"], 1500), "a": rng.normal(size=1500)})
CLEAN["y"] = np.where(CLEAN["a"] * (1 + 3 * (CLEAN["city"] == "Gent")) + rng.normal(size=1500) > 0, "yes", "no")
RESPELT = {"Li\u00e8ge": "Lie\u0300ge", "De Panne": "de  panne", "Gent": "GENT", "yes": "Yes ", "no": "NO"}
MESSY = CLEAN.mask(np.repeat(np.arange(1500)[:, None] >= 1100, 3, 1), CLEAN.replace(RESPELT))


def audited(table, **options):
    return fidjax.audit(table, "y", **{"sensitive": ["city"], "model": LogisticRegression(), **QUICK, **options})


def test_other_spellings_give_the_clean_tables_audit(tmp_path):
    MESSY.to_parquet(tmp_path / "messy.parquet")
    clean = audited(CLEAN)
    for messy in (audited(MESSY), audited(tmp_path / "messy.parquet", chunk_rows=500)):
        # The feature keeps its spellings, so its curve has more levels, and splits the same FID a little otherwise.
        split = ["fid_values", "fid_use"]
        pd.testing.assert_frame_equal(messy.candidates.drop(columns=split), clean.candidates.drop(columns=split))
        pd.testing.assert_frame_equal(messy.group_metrics, clean.group_metrics)
        assert sum("one level" in text for text in messy.notes) == 3
    id = clean.candidates["subgroup"].first_valid_index()
    np.testing.assert_array_equal(clean.members(id, MESSY), clean.members(id, CLEAN))


def test_categorical_keeps_the_spellings_apart():
    audit = audited(MESSY, categorical=["city"])
    assert (audit.group_metrics["attributes"] == "city").sum() == 6
    id = audit.candidates["subgroup"].str.startswith("city = ").idxmax()
    assert MESSY["city"][audit.members(id, MESSY) > 0].nunique() == 1


def test_a_search_merges_them_too():
    values = {"x": CLEAN["a"] + 2 * (CLEAN["city"] == "Gent")}
    clean, messy = (fidjax.search(values, table[["city"]], chunk_rows=500, **QUICK) for table in (CLEAN, MESSY))
    pd.testing.assert_frame_equal(messy.candidates, clean.candidates)


@noting("little better than chance")
def test_a_fitted_model_gets_its_text_as_it_is():
    def model(rows):
        return 1.0 * (rows["city"] == "GENT")

    everyone = audited(MESSY, model=model, samples=2).group_metrics.iloc[0]
    assert everyone["selection_rate"] == pytest.approx((MESSY["city"] == "GENT").mean())


def test_the_recording_check_still_sees_them():
    site = np.where(np.arange(1500) >= 1100, "new", "old")
    leads = audited(MESSY, sensitive={"site": site}, checks=["recording"]).leads
    assert leads[["feature", "subgroup"]].to_numpy().tolist() == [["city", "site = new"]]


@noting("No candidate could be tested", "numbers of seconds")
@pytest.mark.parametrize(
    "notion", ["shap", *(pytest.param(name, marks=pytest.mark.slow) for name in ("lime", "grad", "linear"))]
)
def test_durations_are_their_seconds(notion):
    seconds = pd.DataFrame({"wait": rng.integers(1, 9000, 600) * 1.0, "stay": rng.integers(1, 9, 600) * 86400.0})
    seconds["y"] = seconds["wait"] + rng.integers(0, 3000, 600)
    durations = seconds.apply(pd.to_timedelta, unit="s")
    options = {"sensitive": ["stay"], "notion": notion, "checks": (), "sizes": "auto"}
    options |= {} if notion == "linear" else {"method": "marginal", "model": LinearRegression(), "samples": 512}
    plain, timed = (fidjax.audit(table, "y", **options) for table in (seconds, durations))
    pd.testing.assert_frame_equal(timed.candidates, plain.candidates)


@pytest.mark.parametrize("width", [2, 3])
def test_two_plain_arrays_share_no_name(width):
    attributes, X = rng.integers(0, 9, (1500, 2)), rng.normal(size=(1500, width))
    X[attributes[:, 0] > 6, 0] += 5
    audit = fidjax.audit(X, X.sum(1), sensitive=attributes, model=LinearRegression(), **QUICK)
    top = audit.findings.index[0]
    assert audit.findings.loc[top, ["feature", "subgroup"]].tolist() == [0, "sensitive 0 > 6"]
    assert audit.info["uses_directly"] == []
    np.testing.assert_array_equal(audit.members(top, attributes), attributes[:, 0] > 6)
    with pytest.raises(fidjax.InputError, match="features"):
        audit.members(top, X)


def test_a_name_in_a_multiindex_can_be_the_target():
    table = CLEAN.set_axis(pd.MultiIndex.from_tuples([("who", "city"), ("lab", "a"), ("out", "y")]), axis=1)
    audit = fidjax.audit(table, ("out", "y"), sensitive=[("who", "city")], model=LogisticRegression(), **QUICK)
    assert audit.info["score"] == audited(CLEAN).info["score"]


def test_without_a_model_nothing_is_said_of_what_it_does_not_use():
    audit = fidjax.search({"error": CLEAN["a"]}, CLEAN[["city"]], **QUICK)
    assert "uses_directly" not in audit.info
    assert "directly" not in audit.to_json()
