"""The band is about mass, and the effect about a column's own information."""

import itertools

import numpy as np
import pandas as pd
import pytest

from fidjax.encoding.profiles import Profiles
from fidjax.engine.objective import Amounts
from fidjax.searches.choose import choose
from fidjax.searches.options import Options
from fidjax.searches.problems import Problems, Space


@pytest.mark.parametrize("seed", range(2))
def test_searches_maximise_a_ratio_of_sums_within_a_band_of_mass(seed):
    rng = np.random.default_rng(seed)
    table = pd.MultiIndex.from_product([range(8), range(5)], names=["a", "b"]).to_frame(index=False)
    space = Space(Profiles.of(table, {"a": "number", "b": "number"}), rng.uniform(1, 3, 40))
    information, effects = rng.dirichlet(np.ones(40)), rng.normal(size=40)
    totals = information * (effects - information @ effects)
    sizes = [(0.1, 0.3), "auto"]
    problems = Problems.grid(space, Amounts(totals[None], information[None]), Options(sizes=sizes).bands)

    def objective(at, members):
        band, own = problems.limits.take(at), members @ information
        value = problems.sign[at] * (members @ totals) / own * (np.sqrt(own / (1 - own)) if band.size_free else 1)
        return value if band.low <= members @ space.share <= band.high else -np.inf

    def objectives(method):
        choices = choose(problems, Options(method=method, sizes=sizes))
        members = [choice.subgroup.members(space.profiles) for choice in choices]
        for choice, inside in zip(choices, members, strict=True):
            assert choice.train_fid == pytest.approx(
                np.average(effects, weights=information * inside) - information @ effects
            )
        return np.array([objective(at, inside) for at, inside in enumerate(members)])

    spans = [
        [table[n].between(*ends) for ends in itertools.combinations_with_replacement(range(k), 2)]
        for n, k in (("a", 8), ("b", 5))
    ]
    boxes = [(a & b).to_numpy(float) for a, b in itertools.product(*spans) if not (a & b).all()]
    np.testing.assert_allclose(objectives("rule"), [max(objective(at, box) for box in boxes) for at in range(4)])
    along, refined = objectives("game"), objectives("threshold")
    assert np.isfinite(along).all() and (refined >= along - 1e-12).all() and refined.sum() > along.sum()
