"""The candidates and leads whose exact figures must stay out of files, since they could give away a few people."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from fidjax.checks.protocol import Training
from fidjax.encoding.subgroups import Subgroup
from fidjax.inference.verdicts import findings_of
from fidjax.pipeline.headcount import LABELLED, NEGATIVES, POSITIVES, Headcount, training_people
from fidjax.pipeline.leads.find import Lead
from fidjax.pipeline.withholding import Withholding

_UNSURVEYED = 0.01
"""The people in a cell of which the survey saw nobody. Too few is the safe side."""


class Exposed(NamedTuple):
    held_out: list[int]
    """Like `training`, the candidates' ids."""
    training: list[int]
    leads: list[int]
    """Their places."""


def _candidates(table: pd.DataFrame, subgroups: list[Subgroup | None], headcount: Headcount) -> Iterator[int]:
    """A feature's two measures count as one, since they are equal wherever its importance is positive."""
    withholding = Withholding(headcount)
    for ids in table.groupby(pd.factorize(table["feature"])[0]).groups.values():
        yield from ids[withholding.exposes([subgroups[id] for id in ids])]


def _leads(leads: list[Lead], held_out: Withholding) -> Iterator[int]:
    """A column's leads could be subtracted from each other, and an outcome's from the table of groups too."""
    rules: list[Subgroup] = [lead.claim.rule for lead in leads]
    features = [lead.claim.question.feature for lead in leads]
    for at, (lead, feature) in enumerate(zip(leads, features, strict=True)):
        if feature is None:
            among = lead.claim.question.value
            counted = LABELLED if among is None else POSITIVES if among else NEGATIVES
            is_exposed = held_out.exposes(rules[: at + 1], counted)[-1]
        else:
            of_column = [rules[other] for other in range(at + 1) if features[other] == feature]
            is_exposed = Withholding(held_out.headcount).exposes(of_column)[-1]
        if is_exposed:
            yield at


def exposed(
    candidates: pd.DataFrame,
    subgroups: list[Subgroup | None],
    leads: list[Lead],
    training: Training,
    held_out: Withholding,
) -> Exposed:
    """The findings are wanted most."""
    findings = findings_of(candidates)
    wanted = pd.concat([findings, candidates.drop(findings.index)])
    people = Headcount.of_cells(training.cells.profiles, np.maximum(training_people(training), _UNSURVEYED))
    return Exposed(
        held_out=list(_candidates(wanted.dropna(subset="fid"), subgroups, held_out.headcount)),
        training=list(_candidates(wanted.dropna(subset="train_fid"), subgroups, people)),
        leads=list(_leads(leads, held_out)),
    )
