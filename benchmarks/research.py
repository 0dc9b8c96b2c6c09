"""Training against the penalty, the ceiling's coverage, and `scan` beside other slice finders."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_predict

import fidjax
from benchmarks.common import Figures, main, seeded, warm
from benchmarks.faults import FIRST_SEED, table
from fidjax import engine, followup

BAND, STEPS, SIMULATIONS = [(0.1, 0.5)], 400, 100


def _borrowers(rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first feature counts three times for one sex in middle age. The network gets the attributes too."""
    people, features = (
        np.column_stack([rng.integers(20, 70, rows), rng.integers(0, 2, rows)]),
        rng.normal(size=(rows, 2)),
    )
    inside = (np.abs(people[:, 0] - 45) < 10) & (people[:, 1] == 1)
    y = (1 + 2 * inside) * features[:, 0] - features[:, 1] + rng.normal(size=rows)
    return people, np.column_stack([features, (people - [45, 0.5]) / [15, 0.5]]), y


def _network(layers: list, x: jax.Array) -> jax.Array:
    for weights, bias in layers[:-1]:
        x = jnp.tanh(x @ weights + bias)
    return (x @ layers[-1][0] + layers[-1][1])[:, 0]


def training() -> Figures:
    """What a new `search` confirms of the features' slopes on new rows, and the R² there."""
    rng = seeded("training", FIRST_SEED)
    (people, X, y), (new_people, new_X, new_y) = _borrowers(4000, rng), _borrowers(20_000, rng)
    profiles, index = np.unique(people, axis=0, return_inverse=True)
    first = [(rng.normal(size=shape) / shape[0] ** 0.5, np.zeros(shape[1])) for shape in ((4, 16), (16, 16), (16, 1))]
    optimiser = optax.adam(optax.cosine_decay_schedule(0.03, STEPS))

    def slopes(layers: list, rows: np.ndarray) -> jax.Array:
        return fidjax.explainer(functools.partial(_network, layers), "grad")(rows)[:, :2]

    def loss(layers: list, strength: float) -> jax.Array:
        cells = engine.cell_sums(index, slopes(layers, X))
        penalty = engine.worst_disparity(profiles, cells.mass, cells.sums, BAND, by_feature=True).sum()
        return jnp.mean((_network(layers, X) - y) ** 2) + strength * penalty

    @jax.jit
    def trained(strength: float) -> list:
        def step(_: int, state: tuple) -> tuple:
            updates, inner = optimiser.update(jax.grad(loss)(state[0], strength), state[1])
            return optax.apply_updates(state[0], updates), inner

        layers = jax.tree.map(jnp.asarray, first)
        return jax.lax.fori_loop(0, STEPS, step, (layers, optimiser.init(layers)))[0]

    figures = {}
    for strength in (0.0, 0.2, 0.4, 0.8):
        found = fidjax.search(slopes(layers := trained(strength), new_X), new_people, measure="signed", sizes=BAND)
        figures[f"{strength}: largest confirmed FID"] = np.max(found.findings["fid"].abs().to_numpy(), initial=0)
        figures[f"{strength}: R²"] = 1 - np.var(np.asarray(_network(layers, new_X)) - new_y) / np.var(new_y)
    return figures


def _simulated(kind: str, rows: int, rng: np.random.Generator) -> tuple[pd.DataFrame, float]:
    """A table, and the largest true disparity of any rule: that of a quarter of the people."""
    count = rows // 10 if kind == "groups" else rows
    people = pd.DataFrame({"age": rng.integers(0, 10, count), "sex": rng.choice(["f", "m"], count)})
    noise = rng.lognormal(0, 1.5, count) / 5 if kind == "skewed" else rng.normal(size=count)
    inside = (people["age"] >= 5) & (people["sex"] == "f")
    people = people.assign(value=noise + 0.4 * inside, person=np.arange(count))
    people = people.iloc[np.arange(rows) % count].reset_index(drop=True)
    return people.assign(value=people["value"] + rng.normal(0, 0.3, rows)), 0.4 * 0.75


def ceiling() -> Figures:
    figures = {}
    for kind, rows in (("normal", 2000), ("skewed", 2000), ("groups", 4000), ("normal", 8000), ("normal", 32_000)):
        excess = []
        for seed in range(FIRST_SEED, FIRST_SEED + (SIMULATIONS if rows <= 4000 else 10)):
            people, truth = _simulated(kind, rows, seeded("ceiling", kind, rows, seed))
            found = fidjax.scan(people, ["age", "sex"], groups="person", negligible=2, seed=seed)
            excess.append(followup.ceiling(found, size=0.1)["ceiling"].item() - truth)
        figures[f"{kind}, {rows:,} rows"] = (
            f"covers {np.mean(np.array(excess) >= 0):.0%}; {np.median(excess):.3f} above"
        )
    return figures


def _by_pysubgroup(people: pd.DataFrame, errors: np.ndarray) -> object:
    import pysubgroup as ps

    selectors = ps.create_nominal_selectors(people)
    for name in people.select_dtypes("number"):
        edges = [-np.inf, *np.unique(people[name].quantile(np.arange(1, 10) / 10)), np.inf]
        selectors += [ps.IntervalSelector(name, *ends) for ends in itertools.combinations(edges, 2)]
    target, quality = ps.NumericTarget("error"), ps.StandardQFNumeric(0.5)
    task = ps.SubgroupDiscoveryTask(people.assign(error=errors), target, selectors, quality, 20, 3)
    return ps.BeamSearch().execute(task).to_descriptions()[0][1].covers


def _by_sliceline(people: pd.DataFrame, errors: np.ndarray) -> object:
    from sliceline import Slicefinder

    edges = {name: np.unique(own.quantile(np.arange(1, 5) / 5)) for name, own in people.select_dtypes("number").items()}

    levels = {name: pd.Index(people[name].unique()) for name in people if name not in edges}

    def binned(rows: pd.DataFrame) -> np.ndarray:
        codes = {name: own.get_indexer(rows[name]) for name, own in levels.items()}
        return rows.assign(
            **codes, **{name: np.searchsorted(own, rows[name]) for name, own in edges.items()}
        ).to_numpy()

    finder = Slicefinder(alpha=0.95, k=1, max_l=3, min_sup=len(people) // 200, verbose=False).fit(
        binned(people), errors
    )
    return lambda rows: finder.transform(binned(rows))[:, 0] > 0


def _by_scan(people: pd.DataFrame, errors: np.ndarray) -> object:
    found = fidjax.scan({"error": errors}, people)
    id, lead = next(found.leads.iterrows())
    return lambda rows: (found.members(id, rows) > 0) == (lead["effect"] > 0)


def slices(name: str) -> Figures:
    """Each tool's best slice of a model's errors on half of the rows, and its z on the other half."""
    X, y, sensitive = table(name).drawn(10**6, seeded("slices", name))
    coded = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    errors = 1.0 * (cross_val_predict(HistGradientBoostingClassifier(random_state=0), coded, y, cv=3) != y).to_numpy()
    people = X[sensitive].astype(dict.fromkeys(X[sensitive].select_dtypes(exclude="number"), object))
    half, figures = len(X) // 2, {}
    for tool, find in (("scan", _by_scan), ("pysubgroup", _by_pysubgroup), ("sliceline", _by_sliceline)):
        covers, seconds, _ = warm(functools.partial(find, people[:half], errors[:half]))
        z = np.corrcoef(covers(people[half:]), errors[half:])[0, 1] * np.sqrt(len(X) - half)
        figures |= {f"{tool}: z": z, f"{tool}: seconds": seconds}
    return figures


if __name__ == "__main__":
    cases = {"training": training, "ceiling": ceiling}
    main("research", cases | {f"slices-{name}": functools.partial(slices, name) for name in ("bank", "folktables")})
