"""Does the data back the findings that are about the model's use of a feature or an attribute?"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fidjax.checks.investigation.scoring import Test
from fidjax.checks.leads.context import RowCache
from fidjax.checks.leads.importances import Backed, Backing, Direct, Use
from fidjax.checks.leads.question import Evidence
from fidjax.inference.multiplicity import holm
from fidjax.searches.outcome import Searched
from fidjax.types import Name


class Mark(NamedTuple):
    """The fields are columns of `Audit.findings`."""

    backed: bool | None
    backing: float
    backing_low: float
    backing_high: float


def backing_tests(sample: RowCache, findings: pd.DataFrame, searched: Searched) -> dict[int, Test]:
    """By the finding's id."""
    context, tests, questions = sample.context, {}, dict[Name, Backed]()
    owners = {name: attribute for attribute, names in context.attributes.items() for name in names}
    for id, feature, kind in zip(findings.index, findings["feature"], findings["kind"], strict=True):
        is_direct = feature in owners and "direct" in context.checks
        is_use = feature in context.curves and "use" in context.checks and kind in ("use", "both")
        if (is_direct or is_use) and (subgroup := searched.subgroups[id]):
            if (name := owners.get(feature, feature)) not in questions:
                questions[name] = (Direct if is_direct else Use)(name).learnt(sample)
            tests[id] = Test(questions[name], subgroup)
    return tests


def adjusted_marks(backings: dict[int, Backing], alpha: float) -> dict[int, Mark]:
    """Over the findings. Those of one attribute ask the same question, and count as one test."""
    rounded = {id: float(f"{backing.p:.6g}") for id, backing in backings.items()}
    distinct = np.unique([p for p in rounded.values() if not np.isnan(p)])
    is_backed = dict(zip(distinct.tolist(), (holm(distinct) <= alpha).tolist(), strict=True))
    return {
        id: Mark(
            is_backed.get(rounded[id]), share.value, share.value - share.half_width, share.value + share.half_width
        )
        for id, (_, share) in backings.items()
    }


def marks_of(tests: dict[int, Test], evidence: list[Evidence], alpha: float) -> dict[int, Mark]:
    pairs = zip(tests.items(), evidence, strict=True)
    return adjusted_marks({id: one.backing(seen) for (id, (one, _)), seen in pairs if isinstance(one, Backed)}, alpha)
