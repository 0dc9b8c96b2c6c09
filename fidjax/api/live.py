"""What an audit keeps of its data while it lives, and how it is put together."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from fidjax import runtime
from fidjax._version import __version__
from fidjax.api.inputs import role_of
from fidjax.api.setup import Setup
from fidjax.api.studies import Study
from fidjax.confirmation.adjust import critical_value, holm
from fidjax.confirmation.details import Details, Scoring, details_of
from fidjax.confirmation.metrics import model_score, score_sums
from fidjax.confirmation.verdicts import CONFIRMED, ranked, with_impact
from fidjax.encoding.profiles import Kinds, Profiles
from fidjax.encoding.subgroups import Rule, Subgroup, Threshold
from fidjax.errors import InputError
from fidjax.models.model import Model
from fidjax.notices import collect_notes, note, show_progress
from fidjax.results.audit import Audit
from fidjax.results.table import tidy
from fidjax.searches.wording import plain_words
from fidjax.tables.frames import numbers
from fidjax.tables.parts import Parts, Rows, check_aligned

DETAILED = 12
"""Findings whose pictures and metrics are kept with the audit."""
_EVALUATED = ["feature", "measure", "rows", "size", "population", "in_subgroup", "fid", "ci_low", "ci_high"]


@contextmanager
def running(device: str | None, memory: int | str | None, progress: bool) -> Iterator[list[str]]:
    """One call of the public API. Its notes reach the caller as warnings, or an outer call's notes."""
    with runtime.use(device, memory), show_progress(progress), collect_notes() as notes:
        yield notes
    for text in list(notes):
        note(text)


class _Given:
    """A subgroup whose membership is a column."""

    def members(self, profiles: Profiles) -> np.ndarray:
        return profiles.columns["member"]


@dataclass(frozen=True)
class Live:
    study: Study
    scoring: Scoring | None = None
    setup: Setup | None = None
    model: Model | None = None

    def running(self) -> Any:
        return running(self.study.runtime.device, self.study.runtime.memory, False)

    def located(self, subgroup: Any) -> tuple[Any, tuple[Parts, Kinds]]:
        """A subgroup or a mask, as something with `members`, and the parts and attributes that it reads."""
        parts = self.study.parts
        if isinstance(subgroup, Rule | Threshold):
            return subgroup, (parts, self.study.kinds)
        role = role_of(subgroup, parts.roles["sensitive"].source, "the mask", single=True)
        check_aligned({**parts.roles, "the mask": role})
        mask = numbers(next(role.source.chunks(parts.count, role.columns)), "The mask")[:, 0]
        if not ((mask >= 0) & (mask <= 1)).all():
            raise InputError("The mask must hold True or False, or a share from 0 to 1, for every row.")
        viewed = parts.viewed(lambda rows: replace(rows, sensitive=pd.DataFrame({"member": mask[rows.positions]})))
        return _Given(), (viewed, {"member": "number"})

    def evaluate(self, subgroup: Any) -> pd.DataFrame:
        study = self.study
        with self.running():
            group, on = self.located(subgroup)
            table, measure, feature = study.labels(1)
            held = study.estimate([group] * len(table), measure, feature, None if group is subgroup else on)
        table = with_impact(table.join(held), study.weight[feature])
        tested = table[table["error"].notna()]
        p = 2 * stats.t.sf((tested["fid"].abs() / tested["error"]).fillna(0), tested["freedom"])
        table["p_adjusted"] = pd.Series(holm(p).clip(max=1), tested.index)
        rest = ["p_adjusted", "fid_values", "fid_use", "kind", "impact", "impact_low", "share"]
        return ranked(table[_EVALUATED + rest]).reset_index(drop=True)

    def details(self, table: pd.DataFrame, subgroups: list[Any]) -> list[Details]:
        study = self.study
        features = [study.names.index(name) for name in table["feature"]]
        with self.running():
            return details_of(
                table, subgroups, features, study.parts, study.kinds, study.tallied.train, study.shown, self.scoring
            )

    def score(self) -> dict[str, float]:
        if self.scoring is None or self.setup is None:
            return {}
        outcome, classifier = self.scoring.outcome, self.scoring.classifier
        centre = 0.0 if classifier else float(np.nanmean(outcome(self.setup.sample.target)))

        def one(rows: Rows) -> np.ndarray:
            y = outcome(rows.target)
            return np.append(score_sums(y, rows.predictions, rows.weights * rows.held, centre), np.isnan(y).sum())

        sums = self.study.parts.reduce(one, np.add, only=())
        if sums[-1]:
            note(f"{int(sums[-1]):,} rows have no target. They count in no fit, score or metric.")
        score = model_score(sums[:-1], classifier)
        if score.get("AUC", 1) < 0.55 or score.get("R²", 1) < 0.02:
            note(
                "The model predicts held-out rows little better than chance, so its importances say little of the data."
            )
        return score

    def audit(self, info: dict[str, Any], notes: list[str]) -> Audit:
        study, options = self.study, self.study.options
        table, subgroups = study.run(options)
        best = ranked(table[table["verdict"] == CONFIRMED]).index
        found: list[Subgroup] = [subgroups[at] for at in best]
        table["in_words"] = table["subgroup"].astype(object)
        table.loc[best, "in_words"] = plain_words(found, study.space)
        details = self.details(table.loc[best[:DETAILED]], found[:DETAILED]) if len(best) else []
        held = study.tallied.rows(True)
        if table["p_adjusted"].isna().all():
            note(
                f"No candidate could be tested on the {held:,} held-out rows. Hold out more, or allow larger subgroups."
            )
        info = {
            **{key: value for key, value in info.items() if key != "noise"},
            "score": self.score(),
            "rows": study.parts.count,
            "training_rows": study.tallied.rows(False),
            "held_out_rows": held,
            "weighted": "weights" in study.parts.roles,
            "features": len(study.names),
            "sensitive": dict(study.kinds),
            "options": {**asdict(options), "sizes": options.bands.tolist(), "seed": int(options.seed)},
            "device": study.parts.describe(),
            "versions": {"fidjax": __version__, "python": platform.python_version()}
            | {name: version(name) for name in ("jax", "numpy", "pandas", "scikit-learn")},
        }
        table["detectable"] = _detectable(table, options.alpha)
        return Audit(tidy(table), subgroups, info, list(notes), dict(zip(best.tolist(), details, strict=False)), self)


def _detectable(table: pd.DataFrame, alpha: float) -> pd.Series:
    """The |FID| that each candidate's test would have confirmed four times in five, had it been shortlisted."""
    return (critical_value(alpha, table["freedom"]) + stats.norm.ppf(0.8)) * table["error"]
