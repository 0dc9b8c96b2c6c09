"""The second pass over the held-out rows: the first findings' pictures, the model's score, and the table of groups."""

from dataclasses import dataclass

import pandas as pd

from fidjax import runtime
from fidjax.checks.protocol import Tests
from fidjax.encoding.table import Part
from fidjax.inference.score import ScoreSums
from fidjax.notices import note
from fidjax.pipeline.details import Details, PictureSums, PictureTaker
from fidjax.pipeline.group_metrics import GroupSums, GroupTaker
from fidjax.pipeline.memorised import Examined


@dataclass(frozen=True)
class Described:
    details: dict[int, Details]
    """By the finding's id."""
    score: dict[str, float]
    group_metrics: pd.DataFrame


def _score(examined: Examined, sums: ScoreSums | None) -> dict[str, float]:
    if sums is None or (scoring := examined.explained.scoring) is None:
        return {}
    if without_target := examined.tallied.counts.without_target:
        note(f"{without_target:,} rows have no target. They count in no fit, score or metric.")
    score = sums.score(scoring)
    if score.get("AUC", 1) < 0.55 or score.get("R²", 1) < 0.02:
        note("The model predicts held-out rows little better than chance, so its importances say little of the data.")
    return score


def score_of(examined: Examined) -> dict[str, float]:
    """The score alone, for a model that stands in for the audited one."""
    if (scoring := examined.explained.scoring) is None:
        return {}
    return _score(examined, examined.tallied.held_out.total(lambda part: ScoreSums.of(part, scoring)))


def details_of(examined: Examined, tests: Tests, candidates: pd.DataFrame) -> list[Details]:
    """The pictures alone. `candidates` has a row for each test."""
    pictures = PictureTaker.of(examined.tallied, examined.explained.scoring, tests, candidates)
    with runtime.several_parts_at_once():
        return pictures.details(examined.tallied.held_out.total(pictures, "Describing findings"), examined.tallied)


@runtime.one_blas_thread()
def describe(audited: Examined, tests: Tests, findings: pd.DataFrame) -> Described:
    """The groups of the table are fixed in advance, so all rows count there, unless the model was fitted on some."""
    tallied, scoring, groups = audited.tallied, audited.explained.scoring, GroupTaker.of(audited)
    pictures = PictureTaker.of(tallied, scoring, tests, findings) if len(findings) else None
    takes_groups = tallied.outcomes is None

    def of_part(part: Part) -> tuple[PictureSums | None, ScoreSums | None, GroupSums | None]:
        of_groups = groups(part) if takes_groups else None
        return pictures(part) if pictures else None, ScoreSums.of(part, scoring) if scoring else None, of_groups

    with runtime.several_parts_at_once():
        of_pictures, of_score, of_groups = tallied.held_out.total(of_part, "Describing findings")
        if tallied.outcomes is not None:
            of_groups = tallied.outcomes.total(groups, "Measuring groups")
    assert of_groups
    details = pictures.details(of_pictures, tallied) if pictures and of_pictures else []
    by_id = dict(zip(findings.index.tolist(), details, strict=True))
    return Described(by_id, _score(audited, of_score), groups.table(of_groups))
