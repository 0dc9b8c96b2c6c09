"""An audit of several classes, each against the rest: the audits of the single classes, as one result."""

from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
import pandas as pd

from fidjax.api.audit_result import AnyDetails, Audit
from fidjax.errors import InputError, check_choice, listed
from fidjax.notices import general_notes
from fidjax.pipeline.group_metrics import tidy_group_metrics
from fidjax.pipeline.run import Run
from fidjax.pipeline.summary import Info
from fidjax.results.leads import tidy_leads
from fidjax.results.table import tidy
from fidjax.tables.frames import label

_BY_CLASS = "target_class", "output", "unit", "plain_unit", "score", "out_of_fold_score", "settings"


def _mean_auc(scores: list[dict[str, float] | None]) -> dict[str, float] | None:
    """The other scores of one class against the rest do not average to anything."""
    areas = [score["AUC"] for score in scores if score and "AUC" in score]
    return {"AUC": float(np.mean(areas))} if areas else None


def _info(infos: dict[str, Info]) -> Info:
    first, *_ = each = list(infos.values())
    untested, used = [info["untested_leads"] for info in each], [info.get("uses_directly") for info in each]
    merged = first | {
        "target_class": None,
        "other_class": None,
        "classes": {name: {key: dict(info)[key] for key in _BY_CLASS} for name, info in infos.items()},
        "output": first["output"].replace(f"class {first['settings']['target_class']}", "each class"),
        "plain_unit": None,
        "score": _mean_auc([info["score"] for info in each]) or {},
        "out_of_fold_score": _mean_auc([info["out_of_fold_score"] for info in each]),
        "checks_without_lead": [
            check for check in first["checks"] if all(check in info["checks_without_lead"] for info in each)
        ],
        "untested_leads": None if None in untested else sum(filter(None, untested)),
        "settings": first["settings"] | {"target_class": None},
    }
    if None not in used:
        merged["uses_directly"] = list(dict.fromkeys(name for names in used for name in names or ()))
    return cast(Info, merged)


def _lead_record(audit: Audit, id: int) -> dict[str, object]:
    record, name = dict(audit.leads.loc[id]), audit.info["target_class"]
    if not audit._definitions[id - len(audit.candidates)].question.is_of_a_class:
        return record
    summary = record["summary"]
    return record | {"target_class": name, "summary": f"For class {name}, {summary[0].lower()}{summary[1:]}"}


@dataclass(eq=False, repr=False)
class AuditOfClasses(Audit):
    _audits: dict[str, Audit] = field(default_factory=dict)
    _origins: list[tuple[str, int]] = field(default_factory=list)
    """By the id of a candidate or a lead: its class, and its id in that class's audit."""

    @classmethod
    def of(cls, each: list[Audit]) -> "AuditOfClasses":
        """The classes' leads take turns."""
        audits, first = {str(audit.info["target_class"]): audit for audit in each}, each[0]
        leads = [(name, id) for name, audit in audits.items() for id in audit.leads.index]
        leads.sort(key=lambda origin: audits[origin[0]].leads.index.get_loc(origin[1]))
        origins = [*((name, id) for name, audit in audits.items() for id in audit.candidates.index), *leads]
        ids, subgroups = {one: at for at, one in enumerate(origins)}, [audits[n]._subgroups[id] for n, id in origins]
        is_shared = each[1].candidates.empty  # the importances are the same for every class
        tables = [
            audit.candidates.assign(
                duplicate_of=audit.candidates["duplicate_of"] + ids[name, 0], target_class=None if is_shared else name
            )
            for name, audit in audits.items()
            if len(audit.candidates)
        ]
        groups = (audit.group_metrics.assign(target_class=name) for name, audit in audits.items())
        return cls(
            candidates=tidy(pd.concat(tables or [first.candidates], ignore_index=True)),
            _subgroups=subgroups,
            info=_info({name: audit.info for name, audit in audits.items()}),
            notes=first.notes,
            _details={
                ids[name, id]: details for name, audit in audits.items() for id, details in audit._details.items()
            },
            leads=tidy_leads([_lead_record(audits[name], id) for name, id in leads], subgroups),
            _marks={ids[name, id]: mark for name, audit in audits.items() for id, mark in audit._marks.items()},
            _stability={
                ids[name, id]: stability for name, audit in audits.items() for id, stability in audit._stability.items()
            },
            group_metrics=tidy_group_metrics(pd.concat(groups)),
            _definitions=[audits[name]._definitions[id - len(audits[name].candidates)] for name, id in leads],
            _flaws=first._flaws,
            _audits=audits,
            _origins=origins,
        )

    @property
    def run(self) -> Run:
        raise InputError(f"This audit is of the classes {listed(self._audits)}. Choose one, as audit.of_class(name).")

    @property
    def _runs(self) -> list[Run]:
        return [run for audit in self._audits.values() for run in audit._runs]

    def of_class(self, name: object) -> Audit:
        check_choice("class", label(name), list(self._audits))
        return self._audits[label(name)]

    def _single(self, id: int) -> tuple[Audit, int]:
        name, local_id = self._origins[super()._single(id)[1]]
        return self._audits[name], local_id

    def details(self, id: int) -> AnyDetails:
        if self._flaw(id):
            return super().details(id)
        audit, local_id = self._single(id)
        return audit.details(local_id)

    def _for_files(self) -> Audit:
        shown = self.of([audit._for_files() for audit in self._audits.values()])
        leads = shown.leads.assign(known=self.leads["known"])
        return replace(shown, info=self.info, notes=general_notes(self.notes), leads=leads, _flaws=self._flaws)
