"""A finding beside its alternatives: the best marginal subgroup, and the other notions."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from fidjax.api.audit_result import Audit
from fidjax.checks.importances import ImportanceCheck
from fidjax.checks.investigation.claims import best_single_condition
from fidjax.checks.investigation.scoring import Test
from fidjax.errors import InputError, name_of
from fidjax.explainers.settings import ExplainSettings, Notion, explain_settings
from fidjax.followup.choice import ChosenSubgroup, is_id, single
from fidjax.pipeline.confirm import confirm, evaluate
from fidjax.pipeline.explain import by_notion, by_regression
from fidjax.pipeline.leads.find import Lead
from fidjax.pipeline.modelling import Features, make_model
from fidjax.pipeline.run import Run, search
from fidjax.pipeline.tally import SummedTable, tally
from fidjax.searches.options import Options
from fidjax.types import Column

_KEYS = ["feature", "measure", "band_low", "band_high", "size_free", "direction"]
_COMPARED = ["subgroup", "train_fid", "size", "fid", "ci_low", "ci_high", "impact"]
_OF_LEADS = ["subgroup", "size", "difference", "ci_low", "ci_high"]


def _beside_one_condition(run: Run, lead: Lead) -> pd.DataFrame:
    claim = lead.claim
    with run.resumed():
        rules = {"": claim.rule, "marginal_": best_single_condition(lead.study.sample, claim)}
        found = {prefix: rule for prefix, rule in rules.items() if rule is not None}
        evidence = lead.study.evidence([Test(claim.question, rule) for rule in found.values()])
    measured = {prefix: seen.main for prefix, seen in zip(found, evidence, strict=True)}
    row: dict[str, object] = {"check": lead.check, "feature": claim.question.feature}
    for prefix, contrast in measured.items():
        value, half_width = contrast.difference.value, contrast.difference.half_width
        figures = str(found[prefix]), contrast.size, value, value - half_width, value + half_width
        row |= {f"{prefix}{name}": figure for name, figure in zip(_OF_LEADS, figures, strict=True)}
    return pd.DataFrame([row], columns=["check", "feature", *(prefix + name for prefix in rules for name in _OF_LEADS)])


def _best_marginals(run: Run, options: Options) -> pd.DataFrame:
    options = replace(options, method="marginal", oracle=None)
    with run.resumed():
        return confirm(run.tallied, search(run.tallied, options), options).candidates


def _mask_beside_marginals(audit: Audit, mask: Column) -> pd.DataFrame:
    evaluated = audit.evaluate(mask)
    evaluated = evaluated.assign(direction=np.where(evaluated["fid"] < 0, -1, 1))
    keys, best = (
        ["feature", "measure", "direction"],
        _best_marginals(audit.run, replace(audit.run.options, sizes="auto")),
    )
    best = best[keys].join(best[_COMPARED].add_prefix("marginal_")).astype({"measure": evaluated["measure"].dtype})
    return evaluated[[*keys, *(name for name in _COMPARED if name in evaluated)]].merge(best, "left", keys)


def marginal(audit: Audit, id: int | Column | None = None) -> pd.DataFrame:
    """Set each candidate beside the best subgroup of one attribute, in the same band and direction.

    Parameters
    ----------
    audit : Audit
        One that still has its rows, of any notion but LIN-FID.
    id : int, or a value for each row, optional
        One candidate, a lead, or a mask. By default, all candidates.

    Returns
    -------
    DataFrame
        The candidates' subgroups and figures, and the same with the prefix ``marginal_``. `plots.marginal` draws it.
        For a lead, the figures are the `difference` from everyone else in what was searched, and its interval.
        A mask has a row for each feature and measure, beside the best subgroup of any size in the same direction.

    Examples
    --------
    >>> import fidjax
    >>> task = fidjax.datasets.planted()
    >>> audit = fidjax.audit(task.X[["age", "x2"]], task.y, sensitive=task.sensitive, method="rule", checks=())
    >>> marginal(audit, audit.findings.index[0])["marginal_subgroup"].item()
    'age > 60'
    """
    if not is_id(id):
        return _beside_marginals(audit, id)
    audit, local_id = audit._single(id)
    lead = audit.run.lead(local_id)
    table = _beside_one_condition(audit.run, lead) if lead else _beside_marginals(audit, None).loc[[local_id]]
    return table.set_axis(pd.Index([id], name="id"))


def _beside_marginals(audit: Audit, mask: Column | None) -> pd.DataFrame:
    run = audit.run
    run.check_has_importances()
    if not isinstance(run.tallied.check, ImportanceCheck):
        raise InputError("LIN-FID has no marginal search. Give a marginal subgroup to Audit.evaluate as a mask.")
    if mask is not None:
        return _mask_beside_marginals(audit, mask)
    marginals = _best_marginals(run, run.options)
    return audit.candidates[_KEYS + _COMPARED].join(marginals[_COMPARED].add_prefix("marginal_"))


def _tallied_under(run: Run, features: Features, given: ExplainSettings, notion: Notion) -> SummedTable:
    prepared, request = run.prepared, run.prepared.request
    options = replace(run.options, part="all")
    if notion == run.info["notion"] and run.options.part == "all":
        return run.tallied
    if notion == "linear":
        prepared = replace(prepared, model=None)
        return tally(prepared, by_regression(prepared, options.link), options)
    settings = explain_settings(notion, given.background, given.output, given.target_class, None, False, given.seed)
    model = prepared.model or make_model(request, features, given)
    prepared = replace(prepared, request=replace(request, settings=settings, resume=None), model=model)
    return tally(prepared, by_notion(prepared), options)


def other_notions(
    audit: Audit, id: int | Column, notions: Iterable[Notion] = ("shap", "lime", "grad", "linear")
) -> pd.DataFrame:
    """Measure the feature and the subgroup of a lead or a candidate under each notion of importance.

    Parameters
    ----------
    audit : Audit
        One from `fidjax.audit` that still has its rows.
    id : int, or a value for each row
        The id of a lead or a candidate, or a mask. A mask or an outcome lead has no feature, so all are measured.
    notions : list of str or callable, default ("shap", "lime", "grad", "linear")
        As `fidjax.audit` takes them.

    Returns
    -------
    DataFrame
        By notion, the columns of `Audit.evaluate`. `status` says why a notion has no figures.

    Examples
    --------
    >>> import fidjax
    >>> task = fidjax.datasets.planted()
    >>> audit = fidjax.audit(task.X[["age", "x2"]], task.y, sensitive=task.sensitive, method="rule", checks=())
    >>> round(other_notions(audit, audit.findings.index[0], ["linear"])["in_subgroup"].item())
    50
    """
    audit, id = single(audit, id)
    choice, run = ChosenSubgroup.of(audit, id), audit.run
    own = [] if choice.id is None else run.features_of(choice.id)
    feature = own[0] if own else None
    features, settings = run.prepared.features, run.prepared.request.settings
    if features is None or settings is None:
        raise InputError("Other notions need the model. Use fidjax.audit, not search.")
    tables = []
    for notion in [notions] if isinstance(notions, str) else notions:
        try:
            with run.resumed():
                tallied = _tallied_under(run, features, settings, notion)
                table = evaluate(tallied, tallied.held_out.viewed(choice.marked), choice.subgroup, run.options.alpha)
            table = (table[table["feature"].isin(own)] if own else table).assign(status="ok")
            if table.empty:
                raise InputError(f"This notion has no column {feature!r}.")
        except InputError as error:
            table = pd.DataFrame({"feature": [feature], "status": str(error)})
        tables.append(table.assign(notion=name_of(notion)))
    return pd.concat(tables).set_index("notion")
