"""The audit's searches on arrays, against brute force and against the audit itself."""

import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import fidjax
from fidjax import engine

BANDS = [(0.05, 0.2), (0.2, 0.5)]
PROFILES = np.array(list(itertools.product(range(6), range(4), range(2))), float)


def cells(seed):
    rng = np.random.default_rng(seed)
    mass = rng.poisson(2, len(PROFILES)).astype(float)  # some are empty
    return mass, mass[:, None] * rng.normal(size=(len(mass), 2)), mass[:, None] * rng.gamma(2, size=(len(mass), 2))


def every_rule():
    """The second attribute is a category."""
    first, second, third = PROFILES.T
    intervals = [(first >= low) & (first <= high) for low in range(6) for high in range(low, 6)]
    sets = [np.isin(second, own) for count in range(1, 5) for own in itertools.combinations(range(4), count)]
    return np.array([a & b & c for a in intervals for b in sets for c in (third == 0, third == 1, third >= 0)])


@np.errstate(invalid="ignore")
def brute_force(members, mass, sums, information=None):
    information = np.repeat(mass[:, None], sums.shape[1], 1) if information is None else information
    sizes, fids = (
        members @ mass / mass.sum(),
        members @ sums / (members @ information) - sums.sum(0) / information.sum(0),
    )
    inside = [fids[(sizes >= low - 1e-12) & (sizes <= high + 1e-12)] for low, high in BANDS]
    return np.array([[own.min(0), own.max(0)] for own in inside]).transpose(2, 0, 1)


@pytest.mark.parametrize("has_information", [False, True])
def test_rules_are_the_best_of_all_on_known_arrays_and_under_jit_and_vmap(has_information):
    def solve(mass, sums, information):
        given = information if has_information else None
        return engine.solve_rules(PROFILES, mass, sums, BANDS, information=given, categorical=[1])

    draws = [cells(seed) for seed in range(3)]
    expected = [brute_force(every_rule(), *draw[: 2 + has_information]) for draw in draws]
    known, traced = solve(*draws[0]), jax.jit(jax.vmap(solve))(*map(np.array, zip(*draws, strict=True)))
    np.testing.assert_allclose(known.fid, expected[0])
    np.testing.assert_allclose(traced.fid, expected, atol=1e-5)
    np.testing.assert_allclose(known.best @ draws[0][0] / draws[0][0].sum(), known.size)
    assert known.exact.all()
    assert traced.exact.all()
    assert not engine.solve_rules(PROFILES, *draws[0][:2], BANDS, max_rules=50).exact.any()


@pytest.mark.slow
def test_thresholds_reach_the_best_of_many_directions_which_the_game_does_not():
    rng = np.random.default_rng(1)
    profiles = np.array(list(itertools.product(range(18, 70, 2), range(8))), float)
    mass = rng.gamma(5, size=len(profiles))
    sums = (mass * ((profiles[:, 0] - 40) / 15) ** 2 * profiles[:, 1] / 4)[:, None]
    angles, band = np.linspace(0, 2 * np.pi, 720), [(0.2, 0.25)]
    scores = np.column_stack([np.cos(angles), np.sin(angles)]) @ (profiles / profiles.std(0)).T
    best = np.nanmax(engine.sweep(scores, mass, sums.repeat(720, 1), band).fid[..., 1])
    known = engine.solve_thresholds(profiles, mass, sums, band)
    traced = jax.jit(lambda sums: engine.solve_thresholds(profiles, mass, sums, band))(sums)
    assert [known.fid[0, 0, 1], traced.fid[0, 0, 1]] == pytest.approx([best, best], rel=0.03)
    assert not known.exact.any()
    line = engine.solve_thresholds(profiles[:, :1], mass, sums, BANDS)
    cuts = np.array([side * profiles[:, 0] > side * (cut + 1) for cut in np.unique(profiles[:, 0]) for side in (-1, 1)])
    np.testing.assert_allclose(line.fid, brute_force(cuts, mass, sums))
    assert line.exact.all()


@pytest.mark.slow
@pytest.mark.parametrize(("method", "solve"), [("rule", "solve_rules"), ("threshold", "solve_thresholds")])
def test_they_are_the_audits_own(method, solve):
    rng, held = np.random.default_rng(0), np.arange(3000) >= 2400
    people = np.column_stack([rng.integers(18, 70, 3000), rng.integers(0, 9, 3000)])
    values = rng.normal(size=(3000, 2)) + (np.abs(people[:, :1] - 45) < 9) * people[:, 1:] / 4
    options = {"method": method, "measure": "signed", "sizes": BANDS, "holdout": held}
    audit = fidjax.search(values, pd.DataFrame(people, columns=["age", "rank"]), **options)
    profiles, index = np.unique(people[~held], axis=0, return_inverse=True)
    sums = engine.cell_sums(index, values[~held])
    result = getattr(engine, solve)(profiles, sums.mass, sums.sums, BANDS)
    np.testing.assert_allclose(result.fid.ravel(), audit.candidates["train_fid"])
    if method == "rule":
        traced = jax.jit(lambda *cells: engine.solve_rules(profiles, *cells, BANDS))(sums.mass, sums.sums)
        np.testing.assert_allclose(traced.fid, result.fid, atol=1e-5)
        # Traced profiles may have any number of values, so their search is a beam.
        blind = jax.jit(engine.solve_rules)(profiles, sums.mass, sums.sums, np.array(BANDS))
        np.testing.assert_allclose(blind.fid, result.fid, rtol=0.03)
        assert (traced.exact.all(), blind.exact.any()) == (True, False)


@pytest.mark.slow
def test_the_penalty_is_the_worst_fid_and_its_gradient_holds_that_subgroup_fixed():
    mass, sums, _ = cells(0)

    def penalty(sums):
        return engine.worst_disparity(PROFILES, mass, sums, BANDS)

    both = [solve(PROFILES, mass, sums, BANDS) for solve in (engine.solve_rules, engine.solve_thresholds)]
    assert penalty(sums) == pytest.approx(max(np.abs(own.fid).max() for own in both))
    with jax.enable_x64(True):
        value, gradient = jax.jit(jax.value_and_grad(penalty))(sums)
    assert value >= np.abs(both[0].fid).max() - 1e-9
    assert np.sum(gradient * sums) == pytest.approx(value)  # it is linear while the subgroup stays
    assert len(np.unique(np.asarray(gradient)[mass > 0].round(9))) == 3  # inside, outside, and the other feature
    assert np.isnan(jax.jit(penalty)(np.where(np.arange(2), sums, np.nan)))


def test_jax_arrays_come_back_as_such_and_results_print_as_a_table():
    index, values = jnp.arange(1000) % 10, jax.random.normal(jax.random.key(0), (1000, 2), jnp.bfloat16)
    summed = engine.cell_sums(index, values)
    rules = engine.solve_rules(np.arange(10)[:, None], summed.mass, summed.sums, [(0.1, 0.3), (0.01, 0.02)])
    assert all(isinstance(field, jax.Array) for field in (summed.sums, *rules))
    assert isinstance(engine.cell_sums(np.asarray(index), np.ones((1000, 1))).sums, np.ndarray)
    assert repr(rules).startswith("SearchResult: 4 FOUND, 4 NO_SUBGROUP\nfeature  band")
    assert len(fidjax.search(values, {"age": index}, method="marginal", sizes="auto").candidates) == 8


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"information": np.ones((48, 1))}, "shape of sums"),
        ({"information": -np.ones((48, 2))}, "0 or more"),
        ({"categorical": [3]}, "categorical must list"),
        ({"depth": 4}, "depth"),
    ],
)
def test_mistakes_are_named(options, words):
    with pytest.raises(fidjax.InputError, match=words):
        engine.solve_rules(PROFILES, *cells(0)[:2], **options)


def test_the_papers_regression_has_no_intercept():
    rng, held = np.random.default_rng(0), np.arange(2000) >= 1500
    race, age = rng.integers(0, 3, 2000), rng.integers(18, 40, 2000)
    X = np.column_stack([np.eye(3)[race], 5 + rng.normal(size=2000)])
    y = X @ [6.7, 7.5, 6.0, 1.0] + X[:, 3] * (age > 35) + rng.normal(size=2000)

    def ridge(weights):
        return np.linalg.solve(X.T * weights @ X + 1e-4 * np.eye(4), X.T * weights @ y)

    settings = dataclasses.replace(engine.PAPER_LINEAR, steps=300)
    result = engine.solve_linear(
        np.arange(18, 40)[:, None], engine.cell_grams(age - 18, X, y), BANDS, settings=settings
    )
    np.testing.assert_allclose(result.population[:, 0, 0], ridge(np.ones(2000)), rtol=1e-6)
    assert result.fid[3, 0, 1] == pytest.approx((ridge(result.members[3, 0, 1][age - 18]) - ridge(np.ones(2000)))[3])
    options = {"notion": "linear", "linear": settings, "sizes": BANDS[:1], "holdout": held, "checks": ()}
    audit = fidjax.audit(X, y, sensitive={"age": age}, **options)
    np.testing.assert_allclose(audit.candidates["population"][::2], ridge(1.0 * held), rtol=1e-5)
