"""A finding beside its alternatives: the best marginal subgroup, the other notions, the solver's path."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fidjax.api.auditing import linear_study
from fidjax.api.live import Live
from fidjax.api.studies import ImportanceStudy, LinearStudy, Study
from fidjax.engine.game import solve_games
from fidjax.errors import InputError
from fidjax.results.audit import Audit
from fidjax.searches.problems import pad
from fidjax.tallies.importances import MEASURES

_KEYS = ["feature", "measure", "band_low", "band_high", "size_free", "direction"]
_COMPARED = ["subgroup", "train_fid", "size", "fid", "ci_low", "ci_high", "impact"]


def marginal(audit: Audit, id: int | None = None) -> pd.DataFrame:
    """Each candidate, or one, beside the best single-attribute subgroup of the same band and direction."""
    live = audit._data()
    if isinstance(live.study, LinearStudy):
        raise InputError("LIN-FID has no marginal search. Give a marginal subgroup to Audit.evaluate as a mask.")
    with live.running():
        single, _ = live.study.run(replace(live.study.options, method="marginal"))
    table = audit.candidates[_KEYS + _COMPARED].join(single[_COMPARED].add_prefix("marginal_"))
    if id is not None:
        audit._subgroup(id)
    return table if id is None else table.loc[[id]]


def _study(live: Live, notion: Any) -> Study:
    assert live.setup is not None
    options, kinds = replace(live.study.options, part="all"), live.study.kinds
    if notion == "linear":
        return linear_study(live.setup, None, kinds, replace(options, method="best", measure="signed"))[0]
    model = live.model or live.setup.model()
    parts, explainer = live.setup.explained(model, notion=notion, samples=None, package=False)
    names, categorical = parts.roles["features"].columns, live.setup.settings.categorical
    return ImportanceStudy(parts, kinds, options, names, explainer.info, live.setup.sample, categorical)


def other_notions(audit: Audit, id: int, notions: Iterable[Any] = ("shap", "lime", "grad", "linear")) -> pd.DataFrame:
    """The candidate's feature and subgroup under each notion. `status` says why one has no figures."""
    subgroup, live, feature = audit._subgroup(id), audit._data(), audit.candidates.at[id, "feature"]
    if live.setup is None:
        raise InputError("Other notions need the model. Use fidjax.audit, not search.")
    tables = []
    for notion in [notions] if isinstance(notions, str) else notions:
        try:
            with live.running():
                own = notion == audit.info["notion"] and live.study.options.part == "all"
                table = replace(live, study=live.study if own else _study(live, notion)).evaluate(subgroup)
            table = table[table["feature"] == feature].assign(status="ok")
            if table.empty:
                raise InputError(f"This notion has no column {feature!r}.")
        except InputError as error:
            table = pd.DataFrame({"feature": [feature], "status": str(error)})
        tables.append(table.assign(notion=getattr(notion, "__name__", notion)))
    return pd.concat(tables).set_index("notion")


def convergence(audit: Audit, id: int) -> pd.DataFrame:
    """The path of a candidate's problem: the game's running means by round, or LIN-FID's Adam by step."""
    audit._subgroup(id)
    live, row = audit._data(), audit.candidates.loc[id]
    study, feature = live.study, live.study.names.index(row["feature"])
    if isinstance(study, LinearStudy):
        loss, size, coefficient = study.traces[id].T.astype(float)
        shift = coefficient - (0 if study.options.linear.crisp else study.beta[feature])
        path = pd.DataFrame({"loss": loss, "size": size, "fid": shift * study.regression.units[feature]})
        return path.dropna().rename_axis("step")
    if row["size_free"]:
        raise InputError(f"Candidate {id} is size-free, and the game needs a band. Choose a candidate that has one.")
    train, measure = study.tallied.train, MEASURES.index(row["measure"])
    sums = train.sums["sums"][:, 0, measure, feature] + train.mass * study.measurer.offset[measure, feature]
    with live.running():
        trace = solve_games(
            study.space.oracle, pad(train.mass), pad(sums)[:, None], [(row["band_low"], row["band_high"])],
            scale=study.importance[[feature]], settings=study.options.game, trace=True,
        ).trace  # fmt: skip
    gap, size, fid, prices = (np.asarray(field)[0, 0, int(row["direction"] > 0)] for field in trace or ())
    path = pd.DataFrame({"gap": gap, "size": size, "fid": fid, "λ_low": prices[:, 0], "λ_high": prices[:, 1]})
    return path.dropna(subset="gap").rename_axis("round")
