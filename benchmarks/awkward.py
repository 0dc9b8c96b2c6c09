"""Default audits of tables as they really come: with nothing to find, and with a planted effect.

The attributes are no features, and no feature's values or effect depend on them. The planted version changes two
things where race = a: x0 is twice as wide, which is a finding, and x1 has no effect, which is a lead (and
LIN-FID's finding).
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier

import fidjax
from benchmarks.common import Figures, kept, main

FIRST_SEED = 1000
"""The methods were developed on seeds below 100."""


class Case(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    sensitive: pd.DataFrame
    options: dict[str, Any]
    true_checks: tuple[str, ...] = ()
    """Whose leads are no false alarms here."""
    twins: "Case | None" = None
    """Further rows like the held-out ones, where the true FID is not 0."""


def _people(rng: np.random.Generator, count: int) -> pd.DataFrame:
    levels = {"sex": ["f", "m"], "race": ["a", "b", "c", "d"]}
    return pd.DataFrame(
        {"age": rng.integers(18, 80, count)} | {name: rng.choice(own, count) for name, own in levels.items()}
    )


def _features(values: np.ndarray, people: pd.DataFrame, planted: bool) -> tuple[pd.DataFrame, np.ndarray]:
    """And their effect on the target."""
    X, inside = pd.DataFrame(values).add_prefix("x"), planted & (people["race"] == "a").to_numpy()
    X["x0"] *= 1 + inside
    return X, (X["x0"] + X["x1"] * ~inside + X["x2"] / 2).to_numpy()


def _regression(rng: np.random.Generator, people: pd.DataFrame, planted: bool, **options: Any) -> Case:
    X, effect = _features(rng.normal(size=(len(people), 4)), people, planted)
    return Case(X, effect + rng.normal(size=len(people)), people, options)


def people(rng: np.random.Generator, rows: int, planted: bool) -> Case:
    """Each has 1 to 50 rows. Half of every feature's variance, and of the noise, is the person's."""
    person = np.repeat(np.arange(rows), rng.integers(1, 51, rows))[:rows]
    values = (rng.normal(size=(person[-1] + 1, 5))[person] + rng.normal(size=(rows, 5))) / np.sqrt(2)
    attributes = _people(rng, person[-1] + 1).take(person).reset_index(drop=True)
    X, effect = _features(values[:, :4], attributes, planted)
    return Case(X, effect + values[:, 4], attributes, {"groups": person})


def memorised(rng: np.random.Generator, rows: int, planted: bool) -> Case:
    """A forest that was fitted on all rows. Race b has another base rate, which the forest learns row by row."""
    attributes = _people(rng, rows + rows // 2)
    X, effect = _features(rng.normal(size=(len(attributes), 4)), attributes, planted)
    y = 1 * (rng.random(len(X)) < expit(effect - 1 + 2.5 * (attributes["race"] == "b").to_numpy()))
    forest = RandomForestClassifier(10, min_samples_leaf=2, random_state=0).fit(X, y)
    twins = Case(X[rows:], y[rows:], attributes[rows:], {})
    return Case(X[:rows], y[:rows], attributes[:rows], {"model": forest}, ("outcome",), twins)


def weights(rng: np.random.Generator, rows: int, planted: bool) -> Case:
    return _regression(rng, _people(rng, rows), planted, weights=rng.lognormal(0, 1, rows))


def rare_class(rng: np.random.Generator, rows: int, planted: bool) -> Case:
    attributes = _people(rng, rows)
    X, effect = _features(rng.normal(size=(rows, 4)), attributes, planted)
    risk = effect + rng.logistic(size=rows)
    return Case(X, 1 * (risk > np.quantile(risk, 0.995)), attributes, {})


def many_attributes(rng: np.random.Generator, rows: int, planted: bool) -> Case:
    noise = pd.DataFrame(rng.choice(list("abcde"), (rows, 117))).add_prefix("s")
    return _regression(rng, _people(rng, rows).join(noise), planted)


def gaps(rng: np.random.Generator, rows: int, planted: bool) -> Case:
    """LIN-FID. x2 goes with x1, and is missing for 70% of those over 60."""
    attributes, values = _people(rng, rows), rng.normal(size=(rows, 4))
    values[:, 2] = 0.7 * (values[:, 1] + values[:, 2])
    X, effect = _features(values, attributes, planted)
    X.loc[(attributes["age"] > 60) & (rng.random(rows) < 0.7), "x2"] = np.nan
    return Case(X, effect + values[:, 2] / 2 + rng.normal(size=rows), attributes, {"notion": "linear"}, ("recording",))


Scenario = Callable[[np.random.Generator, int, bool], Case]


class Size(NamedTuple):
    rows: int
    holdout: float = 0.2


class Plan(NamedTuple):
    """Holm's method takes over from permutations past 4,000 held-out rows."""

    below: Size
    above: Size
    null_audits: int = 60
    planted_audits: int = 15


PLANS: dict[Scenario, Plan] = {
    people: Plan(Size(18_000), Size(40_000)),
    memorised: Plan(Size(4000), Size(9000, 0.5)),
    weights: Plan(Size(6000), Size(21_000)),
    rare_class: Plan(Size(18_000), Size(60_000)),
    many_attributes: Plan(Size(4000), Size(8600, 0.5), 20, 5),
    gaps: Plan(Size(6000), Size(21_000)),
}


def audit_of(case: Case, seed: int, **options: Any) -> fidjax.Audit:
    return fidjax.audit(case.X, case.y, sensitive=case.sensitive, seed=seed, **case.options, **options)


def _covered(audit: fidjax.Audit, case: Case) -> pd.Series:
    """The twins' FID is noisy too, so its distance from the audit's is scaled down to the audit's own error."""
    tested = audit.candidates.dropna(subset="ci_low")
    if case.twins is None:
        return tested.eval("ci_low <= 0 <= ci_high")
    values = fidjax.explain(case.options["model"], case.twins.X)

    def twins_fid(row: pd.Series) -> float:
        own, members = values[row["feature"]], audit.members(row.name, case.twins.sensitive)
        own = own.abs() if row["measure"] == "magnitude" else own
        return np.average(own, weights=members) - own.mean()

    widening = np.sqrt(1 + audit.info["held_out_rows"] / len(case.twins.X))
    moved = tested["fid"] + (tested.apply(twins_fid, axis=1) - tested["fid"]) / widening
    return moved.between(tested["ci_low"], tested["ci_high"])


def null_trial(scenario: Scenario, size: Size, seed: int, **options: Any) -> Figures:
    case = scenario(np.random.default_rng([seed, size.rows]), size.rows, False)
    audit = audit_of(case, seed, holdout=size.holdout, **options)
    covered, false_leads = _covered(audit, case), audit.leads[~audit.leads["check"].isin(case.true_checks)]
    told = [*false_leads["summary"], *map(audit.describe, audit.findings.index)]
    counts = {"lead": len(false_leads) > 0, "finding": len(audit.findings) > 0, "either": bool(told)}
    return counts | {"covered": covered.sum(), "intervals": len(covered), "told": told}


def planted_trial(scenario: Scenario, size: Size, seed: int) -> Figures:
    case = scenario(np.random.default_rng([seed, size.rows, 1]), size.rows, True)
    audit, inside = audit_of(case, seed, holdout=size.holdout), (case.sensitive["race"] == "a").to_numpy()

    def names(table: pd.DataFrame, feature: str) -> bool:
        found = (audit.members(id, case.sensitive) > 0.5 for id in table.index[table["feature"] == feature])
        return any((own & inside).sum() >= 0.5 * (own | inside).sum() for own in found)

    is_linear = audit.info["notion"] == "linear"
    return {"lead": names(audit.leads, "x1"), "finding": names(audit.findings, "x1" if is_linear else "x0")}


def figures(scenario: Scenario, size: Size) -> Figures:
    """Each trial is saved by itself, so that an interrupted run goes on."""

    def trials(trial: Callable[[Scenario, Size, int], Figures], count: int) -> pd.DataFrame:
        return pd.DataFrame(
            kept(
                f"awkward/trials/{scenario.__name__}-{size.rows}-{trial.__name__}-{seed}",
                functools.partial(trial, scenario, size, seed),
            )
            for seed in range(FIRST_SEED, FIRST_SEED + count)
        )

    plan = PLANS[scenario]
    null, planted = trials(null_trial, plan.null_audits), trials(planted_trial, plan.planted_audits)
    return {
        "null audits": len(null),
        **{f"with a false {what}": null[what].sum() for what in ("lead", "finding")},
        "with either": null["either"].sum(),
        "coverage": null["covered"].sum() / null["intervals"].sum(),
        "planted audits": len(planted),
        **{f"with the {what}": planted[what].sum() for what in ("lead", "finding")},
    }


if __name__ == "__main__":
    cases = {
        f"{scenario.__name__}-{size.rows}": functools.partial(figures, scenario, size)
        for scenario, plan in PLANS.items()
        for size in (plan.below, plan.above)
    }
    main("awkward", cases, resume=True)
