"""The second pass over the held-out rows: the first findings' pictures, the model's score, and the table of groups."""

from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from fidjax import runtime
from fidjax.checks.protocol import Tests
from fidjax.encoding.table import Part
from fidjax.inference.score import ScoreSums
from fidjax.notices import note
from fidjax.pipeline.details import Details, PictureSums, PictureTaker
from fidjax.pipeline.group_metrics import GroupSums, GroupTaker
from fidjax.pipeline.headcount import Headcount
from fidjax.pipeline.memorised import Examined, OutOfFold
from fidjax.pipeline.withholding import Withholding


@dataclass(frozen=True)
class Described:
    details: dict[int, Details]
    """By the finding's id."""
    score: dict[str, float]
    out_of_fold_score: dict[str, float] | None
    group_metrics: pd.DataFrame
    withholding: Withholding
    """For figures of the held-out rows."""


def _score(examined: Examined, sums: ScoreSums | None) -> dict[str, float]:
    if sums is None or (scoring := examined.explained.scoring) is None:
        return {}
    if without_target := examined.tallied.counts.without_target:
        note(f"{without_target:,} rows have no target. They count in no fit, score or metric.")
    score = sums.score(scoring)
    if score.get("AUC", 1) < 0.55 or score.get("R²", 1) < 0.02:
        note("The model predicts held-out rows little better than chance, so its importances say little of the data.")
    return score


def details_of(examined: Examined, tests: Tests, candidates: pd.DataFrame) -> list[Details]:
    """The pictures alone. `candidates` has a row for each test."""
    pictures = PictureTaker.of(examined.tallied, examined.explained.scoring, tests, candidates)
    with runtime.several_parts_at_once():
        return pictures.details(examined.tallied.held_out.total(pictures, "Describing findings"), examined.tallied)


class _HeldOutSums(NamedTuple):
    pictures: PictureSums | None
    score: ScoreSums | None
    headcount: Headcount
    groups: GroupSums | None


def _summed(
    examined: Examined, pictures: PictureTaker | None, groups: GroupTaker | None, label: str | None = None
) -> _HeldOutSums:
    scoring = examined.explained.scoring

    def of_part(part: Part) -> _HeldOutSums:
        return _HeldOutSums(
            pictures=pictures(part) if pictures else None,
            score=ScoreSums.of(part, scoring) if scoring else None,
            headcount=Headcount.of(part),
            groups=groups(part) if groups else None,
        )

    return examined.tallied.held_out.total(of_part, label)


@runtime.one_blas_thread()
def describe(audited: Examined, memory: OutOfFold, tests: Tests, findings: pd.DataFrame) -> Described:
    """The groups of the table are fixed in advance, so all rows count there, unless the model was fitted on some."""
    tallied, groups, copy = audited.tallied, GroupTaker.of(audited), memory.stand_in
    pictures = PictureTaker.of(tallied, audited.explained.scoring, tests, findings) if len(findings) else None
    with runtime.several_parts_at_once():
        sums = _summed(audited, pictures, groups if tallied.outcomes is None else None, "Describing findings")
        group_sums = sums.groups if tallied.outcomes is None else tallied.outcomes.total(groups, "Measuring groups")
        of_copy = _summed(copy, None, groups) if copy else None
    assert group_sums
    figures = groups.figures(group_sums)
    copys_figures = groups.figures(of_copy.groups, figures.groupings) if of_copy and of_copy.groups else None
    of_held_out = copys_figures or (figures if sums.groups else None)
    details = pictures.details(sums.pictures, tallied) if pictures and sums.pictures else []
    return Described(
        details=dict(zip(findings.index.tolist(), details, strict=True)),
        score=_score(audited, sums.score),
        out_of_fold_score=_score(copy, of_copy.score) if copy and of_copy else None,
        group_metrics=groups.table(figures, memory.has_seen, copys_figures),
        withholding=Withholding(sums.headcount, of_held_out),
    )
