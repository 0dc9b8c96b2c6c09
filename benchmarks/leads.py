"""Do the leads name a fault that was put into a real table, and is there none where there is nothing to find?"""

import functools
import itertools

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.model_selection import cross_val_predict

import fidjax
from benchmarks.common import Figures, kept, main, seeded
from benchmarks.faults import FAULTS, FIRST_SEED, LARGE, ROWS, SMALL, Spoilt, Table, spoilt, table
from fidjax.results.members import members_in

TABLES = "compas", "bank", "folktables"
NULL_AUDITS, FIRST_LEADS, OTHER_SEEDS = 63, 8, 3


def _is_the_group(members: np.ndarray, case: Spoilt) -> bool:
    return bool((members & case.inside).sum() >= 0.5 * (members | case.inside).sum())


def _has_fault(rows: pd.DataFrame, audit: fidjax.Audit, case: Spoilt) -> bool:
    right_column = [id for id, feature in rows["feature"].items() if case.column in (None, feature)]
    return any(_is_the_group(audit.members(id, case.table.X) > 0.5, case) for id in right_column)


def _has_flaw(audit: fidjax.Audit, case: Spoilt) -> bool:
    """Its place, or the subgroup that it hits most, must be the group."""
    column, X = case.column or audit.info["target"], case.table.X
    for id, flaw in audit.flaws[:12].iterrows():
        if column in flaw["columns"]:
            hit = audit._flaw(id).most_affected
            groups = [audit.members(id, X), *([members_in(X, hit, audit.info["sensitive"], ())] if hit else [])]
            if any(_is_the_group(group > 0.5, case) for group in groups):
                return True
    return False


def _by_loss(case: Spoilt) -> bool:
    """pysubgroup's three best groups for a model's out-of-fold log loss. It names no column."""
    import pysubgroup as ps

    X, y, sensitive = case.table
    coded = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    model = HistGradientBoostingClassifier(random_state=0)
    chances = cross_val_predict(model, coded, y, cv=3, method="predict_proba")[np.arange(len(y)), y]
    people = X[sensitive].astype(dict.fromkeys(X[sensitive].select_dtypes(exclude="number"), object))
    people = people.assign(loss=-np.log(chances))
    selectors = ps.create_nominal_selectors(people)
    for name in X[sensitive].select_dtypes("number"):
        for edge in np.unique(people[name].quantile(np.arange(1, 20) / 20)):
            selectors += [ps.IntervalSelector(name, -np.inf, edge), ps.IntervalSelector(name, edge, np.inf)]
    task = ps.SubgroupDiscoveryTask(people, ps.NumericTarget("loss"), selectors, ps.StandardQFNumeric(0.5), 3, 3)
    return any(
        _is_the_group(found.covers(people), case) for _, found in ps.BeamSearch().execute(task).to_descriptions()
    )


def _trial(name: str, kind: str, rows: int, sizes: tuple[float, float], seed: int) -> Figures:
    case = spoilt(name, kind, rows, sizes, seeded(name, kind, rows, sizes, seed))
    audit = fidjax.audit(case.table.X, case.table.y, sensitive=case.table.sensitive, seed=seed)
    first_three = audit.leads[audit.leads["check"].isin(FAULTS[kind].checks)].groupby("check").head(3)
    return {
        "fault": kind,
        "column": case.column,
        "group": case.group,
        "leads": _has_fault(first_three, audit, case) or _has_flaw(audit, case),
        "findings": _has_fault(audit.findings[:9], audit, case),
        "pysubgroup": _by_loss(case),
        "summaries": [*audit.flaws["summary"], *audit.leads["summary"]],
    }


def faults(name: str, rows: int, sizes: tuple[float, float], repeats: int) -> Figures:
    """Each trial is saved by itself, so that an interrupted run goes on."""
    trials = pd.DataFrame(
        kept(
            f"leads/trials/{name}-{rows}-{sizes[0]}-{kind}-{seed}",
            functools.partial(_trial, name, kind, rows, sizes, seed),
        )
        for seed in range(FIRST_SEED, FIRST_SEED + repeats)
        for kind in FAULTS
    )
    found = {f"found by {method}": trials[method].sum() for method in ("leads", "findings", "pysubgroup")}
    return {"faults": len(trials), **found, "missed by leads": ", ".join(trials["fault"][~trials["leads"]])}


def shuffled(name: str, rows: int, rng: np.random.Generator) -> Table:
    """The attributes come from other rows, and stay among the features."""
    one = table(name).drawn(rows, rng)
    others = one.X[one.sensitive].sample(frac=1, random_state=rng).set_axis(one.X.index)
    return one._replace(X=one.X.assign(**others))


def null(rows: int) -> Figures:
    """A third of the audits is of a forest, which memorises its rows. COMPAS has at most 6,172 of them."""
    with_leads, with_findings, with_backed = 0, 0, 0
    for number, seed in enumerate(range(FIRST_SEED, FIRST_SEED + NULL_AUDITS)):
        X, y, sensitive = shuffled(TABLES[number % 3], rows, seeded("null", rows, seed))
        model = RandomForestClassifier(30, min_samples_leaf=2, random_state=seed) if number % 9 < 3 else None
        audit = fidjax.audit(X, y, sensitive=sensitive, model=model, seed=seed, method="rule", sizes="auto")
        with_leads += len(audit.leads) > 0
        with_findings += len(audit.findings) > 0
        with_backed += audit.findings["backed"].any()
    counts = {"with a lead": with_leads, "with a finding": with_findings, "with a backed finding": with_backed}
    return {"audits": NULL_AUDITS, **counts}


def _comes_again(id: int, audit: fidjax.Audit, other: fidjax.Audit, X: pd.DataFrame) -> bool:
    """With the same check and column, and a group that overlaps by half."""
    lead, members = audit.leads.loc[id], audit.members(id, X) > 0.5
    same = [
        at for at, own in other.leads.iterrows() if (own["check"], own["feature"]) == (lead["check"], lead["feature"])
    ]
    groups = (other.members(at, X) > 0.5 for at in same)
    return any((group & members).sum() >= 0.5 * (group | members).sum() for group in groups)


def recurrence() -> Figures:
    """Each audit's first leads are sought in the audits of the same table with other seeds."""
    tables, again = [table(name) for name in TABLES], []
    tables += [spoilt(name, "scrambled", ROWS, LARGE, seeded("again", name, FIRST_SEED)).table for name in TABLES]
    for X, y, sensitive in tables:
        seeds = range(FIRST_SEED, FIRST_SEED + OTHER_SEEDS)
        audits = [fidjax.audit(X, y, sensitive=sensitive, seed=seed, method="marginal") for seed in seeds]
        again += [
            (lead["stability"], lead["summary"], _comes_again(id, audit, other, X))
            for audit, other in itertools.permutations(audits, 2)
            for id, lead in audit.leads[:FIRST_LEADS].iterrows()
        ]
    leads = pd.DataFrame(again, columns=["stability", "summary", "recurs"])
    stable = leads["recurs"][leads["stability"] > 0.9]
    return {
        "pairs": len(leads),
        "come again": leads["recurs"].mean(),
        "mean stability": leads["stability"].mean(),
        "pairs with a stability over 0.9": len(stable),
        "of those, come again": stable.mean(),
        "gone": [f"{one.stability:.2f} {one.summary}" for one in leads[~leads["recurs"]].itertuples()],
    }


def untouched() -> Figures:
    """To be read by a person."""
    audits = {name: fidjax.audit(table(name).X, table(name).y, sensitive=table(name).sensitive) for name in TABLES}
    return {name: "".join(f"\n    {text}" for text in audit.leads["summary"]) for name, audit in audits.items()}


if __name__ == "__main__":
    cases = {"untouched": untouched, "recurrence": recurrence}
    cases |= {f"null-{rows}": functools.partial(null, rows) for rows in (1500, 8000)}
    cases["compas"] = functools.partial(faults, "compas", ROWS, LARGE, 2)
    for name in ("bank", "folktables"):
        cases[name] = functools.partial(faults, name, ROWS, LARGE, 3)
        cases[f"{name}-small-groups"] = functools.partial(faults, name, ROWS, SMALL, 1)
        cases[f"{name}-8000"] = functools.partial(faults, name, 8000, LARGE, 1)
    main("leads", cases, resume=True)
