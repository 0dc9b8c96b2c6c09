"""Would other training rows have led to the same subgroup? The cells are resampled, and each resample is searched."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from fidjax import runtime
from fidjax.encoding.bins import Bins
from fidjax.encoding.profiles import Profiles, distinct_codes
from fidjax.encoding.subgroups import Subgroup
from fidjax.engine.greedy import BINS, Attributes, Resampled, overlaps
from fidjax.searches.complexity import charge, length
from fidjax.searches.contrasts import LEAST_Z, CellScores
from fidjax.searches.noise import ByRow, RowNoise
from fidjax.searches.problems import Space, merged, pad

RESAMPLES = 20
SAME_SUBGROUP = 0.5
"""In Jaccard's index."""


class Question(NamedTuple):
    """A subgroup that a search found in a column."""

    column: CellScores
    score: ByRow
    """Like `information`, weighted, and of the sample's rows."""
    information: ByRow
    subgroup: Subgroup
    beside: Sequence[Subgroup]
    """Others of the column, whose effects are taken out."""
    sign: int
    sizes: tuple[float, float]
    plainness: float = 0.0
    """As in `Aim`."""
    has_rivals: bool = True
    """A single level is tried whatever else the search finds."""


@dataclass(frozen=True)
class _Resampler:
    space: Space
    people: Profiles
    """Of the sample's rows."""
    noise: RowNoise
    signs: Float[np.ndarray, "resamples rows"]
    of_cell: Int[np.ndarray, "cells"]
    """Like `of_row`, the place among the binned cells."""
    of_row: Int[np.ndarray, "rows"]
    attributes: Attributes

    @classmethod
    def of(cls, space: Space, people: Profiles, noise: RowNoise, seed: int) -> "_Resampler":
        both, share = space.profiles + people, np.append(space.share, np.zeros(len(people)))
        # One bin is kept for the missing values.
        bins = [Bins.of(both, name, share).thinned(share, BINS - 1)[0] for name in both.columns]
        first, index = distinct_codes([one.codes for one in bins])
        attributes = Attributes(
            codes=pad(np.array([one.codes[first] for one in bins], np.int32), 1),
            is_ordered=np.array([one.edges is not None for one in bins]),
            share=pad(merged(index, share)),
        )
        of_cell, of_row = np.split(index, [len(space.share)])
        return cls(space, people, noise, noise.signs(RESAMPLES, seed), of_cell, of_row, attributes)

    def _row_residuals(self, question: Question, inside: Bool[np.ndarray, "rows"]) -> ByRow:
        """About each side's own effect, which is no noise."""
        score, information = (np.bincount(inside, amounts, 2) for amounts in (question.score, question.information))
        return question.score - question.information * (score / np.maximum(information, 1e-300))[inside.astype(int)]

    def resampled(self, question: Question) -> Resampled:
        space, count, subgroup = self.space, len(self.attributes.share), question.subgroup
        members, *beside = (one.members(space.profiles) > 0.5 for one in (subgroup, *question.beside))
        inside = subgroup.members(self.people) > 0.5
        residuals = self._row_residuals(question, inside)
        scores, shares = question.column.without([members, *beside], kept=0)
        # Without any noise, the least signal decides.
        deviation = max(self.noise.deviation(residuals), 1e-6 * np.abs(scores).sum(), 1e-300)
        signal = question.sign * scores / deviation
        draws = self.signs * residuals / max(self.noise.in_sample(residuals), 1e-300)
        information, own_information = merged(self.of_cell, shares, count), shares @ members

        totals = merged(self.of_cell, signal, count) + merged(self.of_row, draws.T, count).T
        own_totals = signal @ members + draws @ inside - own_information * draws.sum(1)
        z = own_totals / np.sqrt(max(own_information * (1 - own_information), 1e-12))
        own_charge = charge(len(space.profiles.columns)) + question.plainness * float(np.mean(z)) ** 2
        only = question.column.attribute
        return Resampled(
            totals=totals - np.outer(draws.sum(1), information),
            information=information,
            found=merged(self.of_cell, space.share * members, count),
            found_worth=z * np.abs(z) - own_charge * length(subgroup),
            charge=np.asarray(own_charge),
            least_worth=np.asarray(LEAST_Z**2 - own_charge * length(subgroup)),
            sizes=np.array(question.sizes),
            allowed=np.array([question.has_rivals and only in (None, name) for name in space.profiles.columns]),
        )


def stabilities(
    space: Space, people: Profiles, noise: RowNoise, questions: Iterable[Question], seed: int
) -> Float[np.ndarray, "questions"]:
    """The share of the resamples whose winner is much the same subgroup."""
    resampler, questions = _Resampler.of(space, people, noise, seed), list(questions)

    def take(ids: np.ndarray) -> tuple[Resampled]:
        return (jax.tree.map(lambda *own: np.stack(own), *(resampler.resampled(questions[at]) for at in ids)),)

    attributes = resampler.attributes
    bytes_each = 32 * RESAMPLES * len(attributes.codes) * (len(attributes.share) + 2 * BINS**2)
    block = runtime.block_size(bytes_each, len(questions), 1)
    found = runtime.map_blocks(overlaps, len(questions), take, (attributes,), block=block, label="Resampling")
    return (found >= SAME_SUBGROUP).mean(1)
