"""The findings' stability. It reads no rows but those of the survey."""

import numpy as np
import pandas as pd

from fidjax import runtime
from fidjax.inference.verdicts import findings_of
from fidjax.pipeline.confirm import Confirmed
from fidjax.pipeline.tally import SummedTable
from fidjax.searches.noise import RowNoise
from fidjax.searches.outcome import Searched
from fidjax.searches.stability import Finding, stabilities


@runtime.one_blas_thread()
def findings_stability(tallied: SummedTable, searched: Searched, confirmed: Confirmed, seed: int) -> dict[int, float]:
    """By the finding's id."""
    findings, influence = findings_of(confirmed.candidates), tallied.display.influence
    if findings.empty or influence is None:
        return {}
    space, survey = tallied.training.space, tallied.training.survey
    sample, columns = survey.sample, pd.Series(confirmed.columns[findings.index], findings.index)

    def resampled(id: int, finding: pd.Series) -> Finding:
        column, subgroup = columns[id], searched.subgroups[id]
        assert subgroup  # a finding has one
        earlier = findings.index[: findings.index.get_loc(id)]
        return Finding(
            totals=influence.by_cell[column],
            score=sample.weights * influence.by_row(survey.part, np.array([column]))[0],
            weights=sample.weights,
            subgroup=subgroup,
            beside=[own for other in earlier if columns[other] == column and (own := searched.subgroups[other])],
            sign=finding["direction"],
            sizes=(finding["band_low"], finding["band_high"]),
            size_free=finding["size_free"],
        )

    cell, noise = (
        space.profiles.places_of(survey.part.profiles)[survey.part.table.cell],
        RowNoise.of(sample, survey.share),
    )
    figures = stabilities(space, cell, noise, (resampled(*one) for one in findings.iterrows()), seed)
    return dict(zip(findings.index.tolist(), figures.tolist(), strict=True))
