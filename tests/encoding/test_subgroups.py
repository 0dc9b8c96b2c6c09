import numpy as np
import pandas as pd
import pytest

import fidjax
from fidjax.encoding.profiles import Profiles
from fidjax.encoding.subgroups import Interval, Levels, Rule, Threshold, from_plain, shortest_decimal, to_plain

KINDS = {"age": "number", "race": "category"}
TABLE = pd.DataFrame({"age": [24, 25, np.nan, 61], "race": ["a, b", None, "c", "new"]})


@pytest.mark.parametrize(
    ("subgroup", "text", "members"),
    [
        (
            Rule((Interval("age", None, 24.0), Levels("race", ("a, b", "c")))),
            'age ≤ 24 and race in {"a, b", c}',
            [1, 0, 0, 0],
        ),
        (Rule((Levels("race", (None,)),)), "race is missing", [0, 1, 0, 0]),
        (Rule((Levels("race", ("c", None), True),)), "race not in {c, (missing)}", [1, 0, 0, 1]),
        (
            Threshold(((-1.0, "age"), (0.5, Levels("race", ("c",)))), -24.5, gaps=("age",)),
            "age − 0.5·[race = c] < 24.5 (missing age counts as 0)",
            [1, 0, 1, 0],
        ),
    ],
)
def test_text_members_and_plain_form_agree(subgroup, text, members):
    assert str(subgroup) == text
    assert subgroup.members(Profiles.of(TABLE, KINDS)).tolist() == members
    assert from_plain(to_plain(subgroup)) == subgroup


def test_shortest_decimal_lies_in_its_range():
    rng = np.random.default_rng(0)
    for low, width in zip(
        rng.normal(size=300) * 10.0 ** rng.integers(-8, 9, 300), 10.0 ** rng.integers(-14, 1, 300), strict=True
    ):
        high = low + abs(low) * width
        assert low <= shortest_decimal(low, high, low) < high
    assert shortest_decimal(0.1234, 0.1391, 0.1234) == 0.13


def test_too_many_levels_are_refused():
    with pytest.raises(fidjax.InputError, match="over 10,000 levels"):
        Profiles.of(pd.DataFrame({"name": np.arange(10_001)}), {"name": "category"})
