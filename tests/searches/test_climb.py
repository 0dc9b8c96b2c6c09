"""The step of the rule search, on arrays."""

import itertools

import numpy as np
import pytest

from fidjax import runtime
from fidjax.encoding.profiles import Profiles
from fidjax.engine.objective import Amounts, Band
from fidjax.searches.climb import Climb, goals_of
from fidjax.searches.complexity import length
from fidjax.searches.problems import Problems, Space
from fidjax.searches.rules import search_rules
from tests.helpers import noting

ANY_SIZE = Band(np.array([0.01]), np.array([0.9]), np.array([True]))


def space_of(rng, numbers, levels):
    """Every combination of a number and a level, with random mass."""
    number, level = np.indices((numbers, levels)).reshape(2, -1)
    names = tuple(f"{at:04}" for at in range(levels))
    return Space(Profiles({"n": 1.0 * number, "c": level}, {"c": names}), rng.uniform(0.2, 2, len(level)))


def problems_of(space, means):
    return Problems.grid(space, Amounts((means - (means @ space.share)[:, None]) * space.share), ANY_SIZE)


def impacts(problems, at, members):
    sizes = members @ problems.space.share
    is_allowed = (sizes >= 0.01) & (sizes <= 0.9)
    totals = problems.sign[at] * members @ problems.totals[problems.column[at]]
    return np.where(is_allowed, totals / np.sqrt(np.maximum(sizes * (1 - sizes), 1e-9)), -np.inf)


@pytest.mark.parametrize("seed", range(3))
def test_sorting_many_levels_finds_the_best_of_all_their_sets(seed):
    rng = np.random.default_rng(seed)
    space = space_of(rng, 2, 12)
    level = space.profiles.columns["c"]
    problems = problems_of(space, rng.normal(size=(3, 12))[:, level])
    every_set = np.array(list(itertools.product([0.0, 1], repeat=12)))[:, level]
    values = search_rules(problems, depth=1).climb.values
    np.testing.assert_allclose(values, [impacts(problems, at, every_set).max() for at in range(len(problems))])


@noting("pool the rest")
@pytest.mark.parametrize(("numbers", "levels"), [(5, 4), (30, 14), (3, 300)])
def test_a_rule_has_the_value_and_the_length_that_the_kernel_says(numbers, levels):
    rng = np.random.default_rng(levels)
    space = space_of(rng, numbers, levels)
    problems = problems_of(space, rng.normal(size=(4, len(space.mass))))
    free = search_rules(problems).climb
    prices = 0.05 * free.values**2
    priced = free.simplified(prices, among=np.ones(len(free), bool))
    for climb, at in itertools.product((free, priced), range(len(problems))):
        rule = climb.rule(at)
        assert climb.values[at] == pytest.approx(impacts(problems, at, rule.members(space.profiles)))
        assert climb.lengths[at] == pytest.approx(length(rule))
    assert (priced.values**2 - prices * priced.lengths >= free.values**2 - prices * free.lengths - 1e-12).all()


def test_a_price_sheds_the_levels_and_the_conditions_that_fit_noise():
    rng = np.random.default_rng(0)
    space = space_of(rng, 12, 200)
    level = space.profiles.columns["c"]
    space = Space(space.profiles, np.where(level < 2, 30.0, 1))
    problems = problems_of(space, (level < 2) + 3 * rng.normal(size=(1, len(level))) / np.sqrt(space.mass))
    free = search_rules(problems).climb
    assert free.lengths[1] > 5
    priced = free.simplified(np.full(2, 30 * 3**2 / space.mass.sum()), among=np.array([False, True]))
    assert str(priced.rule(1)) == "c in {0000, 0001}"
    assert priced.rule(0) == free.rule(0)


def test_only_the_allowed_attributes_are_used_and_columns_beyond_the_room_are_searched():
    rng = np.random.default_rng(0)
    space = space_of(rng, 5, 4)
    means = rng.normal(size=(1100, 20))
    problems = problems_of(space, means)
    goals = goals_of(problems)._replace(allowed=np.tile([False, True], (len(problems), 1)))
    climb = Climb.of(space.binned, problems.binned, goals).run()
    every_set = np.array(list(itertools.product([0.0, 1], repeat=4)))[:, space.profiles.columns["c"]]
    np.testing.assert_allclose(climb.values, [impacts(problems, at, every_set).max() for at in range(len(problems))])


@pytest.mark.parametrize("steps", [2, 4, 9])
def test_an_accelerator_takes_several_steps_a_call_and_ends_at_the_same_rules(steps, monkeypatch):
    rng = np.random.default_rng(0)
    space = space_of(rng, 12, 12)
    problems = problems_of(space, rng.normal(size=(20, 144)))
    one_by_one = Climb.of(space.binned, problems.binned, goals_of(problems)).run(steps).rules
    calls, map_blocks = [], runtime.map_blocks
    monkeypatch.setattr(runtime.Runtime, "on_cpu", False)
    monkeypatch.setattr(runtime, "map_blocks", lambda *given, **more: calls.append(1) or map_blocks(*given, **more))
    at_once = Climb.of(space.binned, problems.binned, goals_of(problems)).run(steps).rules
    assert len(calls) <= -(-steps // 3)
    for ours, theirs in zip(at_once, one_by_one, strict=True):
        np.testing.assert_allclose(ours, theirs)
