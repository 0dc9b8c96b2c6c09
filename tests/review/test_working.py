"""Working through the list: the rows of a fault, and the keys that are known."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fidjax
from tests.helpers import noting
from tests.leads.tables import SENSITIVE, older_women, people, recording

X = people()
INSIDE, SOME = older_women(X), np.random.default_rng(1).random(len(X)) < 0.4
NORTH = (X["region"] == "north").to_numpy()
SHOWN = {
    "blank": ("pay", X["pay"].mask(SOME), SOME),
    "placeholder": ("job", X["job"].mask(SOME, "n/a"), SOME),
    "sentinel": ("score", X["score"].mask(SOME, -999), SOME),
    "cap": ("score", X["score"].clip(upper=55), X["score"] >= 55),
    "spelling": ("job", X["job"].mask(SOME, X["job"].str.upper()), SOME),
    "unit": ("pay", X["pay"] * 100, True),
}


@noting("No candidate could be tested", "stray value")
@pytest.mark.parametrize("fault", SHOWN)
def test_a_leads_rows_are_those_that_show_it(fault, tmp_path):
    column, values, shows = SHOWN[fault]
    table = X.assign(**{column: X[column].mask(NORTH, values)})
    (live := recording(table)).save(tmp_path / "audit.fidjax")
    table.to_parquet(tmp_path / "table.parquet")
    for audit, given in ((live, table), (fidjax.load(tmp_path / "audit.fidjax"), tmp_path / "table.parquet")):
        np.testing.assert_array_equal(audit.rows(audit.leads.index.item(), given), NORTH & shows)
    with pytest.raises(fidjax.InputError, match="Use members"):
        live.rows(0, table)


@noting("stray value")
def test_a_flaws_rows_are_those_that_it_counts():
    table = X.assign(pay=X["pay"].mask(NORTH & SOME), score=X["score"].mask(X.index % 50 == 0, 9999))
    table = pd.concat([table, table[1:600:2]], ignore_index=True)
    audit = fidjax.audit(table)
    expected = {"missing": table["pay"].isna(), "disguised": table["score"] == 9999, "repeats": table.duplicated()}
    assert set(audit.flaws["kind"]) == set(expected)
    for id, flaw in audit.flaws.iterrows():
        np.testing.assert_array_equal(audit.rows(id, table), expected[flaw["kind"]])


def month(seed, blank=0.3):
    table, rng = people(seed=seed), np.random.default_rng(seed)
    is_blank = (table["region"] == "north") & (rng.random(len(table)) < blank)
    return table.assign(pay=table["pay"].mask(is_blank), visits=table["visits"].mask(older_women(table), 0))


FLAW, LEAD = "missing: pay: region = north", "recording: visits: high age and sex = f"


@noting("No candidate could be tested")
def test_known_items_have_a_section_of_their_own_in_every_view(tmp_path):
    comment = "Asked <b>them</b>"
    with pytest.warns(fidjax.FidjaxWarning, match="Known, but not found here: 'missing: pai"):
        audit = recording(month(0), True, known={FLAW: comment, "missing: pai: everyone": "typed wrongly"})
    assert (audit.flaws["known"].tolist(), audit.leads["known"].tolist()) == ([comment], [None])
    audit.save(tmp_path / "audit.fidjax")
    loaded = fidjax.load(tmp_path / "audit.fidjax")
    loaded.report(tmp_path / "report.html")
    for text in (repr(loaded), loaded._repr_html_(), (tmp_path / "report.html").read_text()):
        listed, _, known = text.partition("Known, and not grown")
        assert ("pay is missing" in listed, "visits is 0" in listed, FLAW in known) == (False, True, True)
        assert "0 new flaws and 1 known" in listed
        assert (comment in known) == (text == repr(loaded))
    content = json.loads(loaded.to_json())
    assert (content["flaws"], [item["key"] for item in content["known"]]) == ([], [FLAW])
    assert loaded.recheck(month(1))["known"].tolist() == [None, comment]
    with pytest.warns(fidjax.FidjaxWarning, match="has grown"):
        assert loaded.recheck(month(1, 0.9))["known"].tolist() == [None, None]


def test_the_first_month_is_gated_until_all_is_known_and_again_once_it_grows(command):
    for name, table in {"jan": month(0), "feb": month(1), "mar": month(2, 0.8)}.items():
        table.assign(score_of_model=0.5).to_csv(f"{name}.csv", index=False)
    flags = f"--sensitive {','.join(SENSITIVE)} --prediction score_of_model --fail-on-new"
    status, _, err = command(f"audit jan.csv {flags}")
    assert (status, "1 lead." in err) == (1, True)
    Path("known.toml").write_text(text := Path("fidjax-out/known-start.toml").read_text())
    assert {FLAW, LEAD} <= tomllib.loads(text).keys()
    assert command(f"audit feb.csv {flags} --known known.toml")[0] == 0
    status, out, _ = command(f"audit mar.csv {flags} --known known.toml")
    assert (status, "is known, but has grown" in out) == (1, True)
    assert "would overwrite" in command(f"audit feb.csv {flags} --known fidjax-out/known-start.toml")[2]


@noting("Neither has a target", "No candidate could be tested")
def test_a_known_lead_covers_a_change_only_for_the_better():
    sound, broken = (recording(table) for table in (month(0, 0), month(1, 0.5)))
    key = "recording: pay: region = north"

    def comments(before, after, entry):
        return fidjax.compare(before, after, known={key: entry}).changes.set_index("key").at[key, "known"]

    assert comments(sound, broken, "A new form") == comments(broken, sound, {"comment": "A new form", "extent": 0.1})
    for entry in ({"extent": 0.1}, {"magnitude": 0.3}):
        with pytest.warns(fidjax.FidjaxWarning, match="has grown"):
            assert comments(sound, broken, {"comment": "", **entry}) is None


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("missing: pay = fine", "is not TOML"),
        ('"a" = 3', "needs a comment"),
        ('["a"]\ncoment = "x"', "Did you mean 'comment'"),
        ('["a"]\ncomment = "x"\nextent = "large"', "must be a number"),
    ],
)
def test_a_mistake_in_the_file_of_known_keys_is_named(text, words, tmp_path):
    (tmp_path / "known.toml").write_text(text)
    with pytest.raises(fidjax.InputError, match=words):
        fidjax.audit(X, known=tmp_path / "known.toml")
