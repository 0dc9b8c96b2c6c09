"""Would another split give a lead again? The rows are split anew, and each split is searched, judged and tested.

A split is one more problem for the same search. The models stay as they were fitted. The split's winners are tested
at the level that Holm's method gave the lead.
"""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from fidjax.checks.investigation.claims import Claim, Judge, Problem, accepted, claims_of
from fidjax.checks.investigation.sample import Sample, View
from fidjax.checks.investigation.scoring import as_evidence, histograms
from fidjax.checks.investigation.stories import overlap
from fidjax.checks.investigation.verdicts import Tested, p_value, widened
from fidjax.checks.leads.question import Question
from fidjax.inference.contrasts import Contrast
from fidjax.inference.magnitudes import LEAST_MAGNITUDE
from fidjax.searches.stability import RESAMPLES, SAME_SUBGROUP

FOLDS = 10


def splits(held_out_share: float, seed: int) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
    """Each one's training folds, and its held-out folds."""
    held = list(itertools.combinations(range(FOLDS), int(np.clip(round(FOLDS * held_out_share), 1, FOLDS - 2))))
    chosen = np.random.default_rng(seed).permutation(len(held))[:RESAMPLES]
    return [(tuple(fold for fold in range(FOLDS) if fold not in held[at]), held[at]) for at in chosen]


def _variance_factor(question: Question, real: Contrast, resampled: Contrast) -> float:
    """The real test may allow for `groups`, and may have had more held-out rows than the sample does."""
    independent = question.estimate(Contrast(*(side._replace(buckets=None) for side in real))).error
    design_effect = (question.estimate(real).error / independent) ** 2 if independent > 0 else 1
    return design_effect * min(resampled.everyone.rows / real.everyone.rows * 1.1, 1)


@np.errstate(divide="ignore", invalid="ignore")
def stabilities(
    leads: Sequence[Tested],
    sample: Sample,
    views: Callable[[Question], list[tuple[View, View]]],
    judge: Judge = accepted,
    floor: float = LEAST_MAGNITUDE,
) -> Float[np.ndarray, "leads"]:
    """`sample` has the training and the held-out rows, in folds. `views` gives the two sides of each split."""
    if not leads:
        return np.zeros(0)
    splits_of = [views(lead.claim.question) for lead in leads]
    asked = {
        Problem(one.claim.question, view): None
        for one, splits in zip(leads, splits_of, strict=True)
        for view, _ in splits
    }
    found: dict[tuple[object, View], list[Claim]] = {}
    for claim in claims_of(sample, list(asked), judge, floor):
        if claim.question.fault == claim.problem.question.fault:
            found.setdefault((claim.problem.question, claim.problem.view), []).append(claim)

    again = []
    for at, lead, (training, held_out) in (
        (at, leads[at], split) for at, splits in enumerate(splits_of) for split in splits
    ):
        others = [one for one in found.get((lead.claim.question, training), ()) if one.sign == lead.claim.sign]
        best = max(others, key=lambda one: overlap(one, lead.claim, sample), default=None)
        if best and overlap(best, lead.claim, sample) >= SAME_SUBGROUP:
            again.append((at, best.inside, held_out))

    questions = [lead.claim.question for lead in leads]
    named = [{None: one.formula(sample.rows), **one.tested_formulas(sample.rows)} for one in questions]
    summed = iter(sample.by_piece([formula for by_name in named for formula in by_name.values()]))
    sums, layouts = (
        [{name: next(summed) for name in by_name} for by_name in named],
        [one.layout(sample.rows) for one in questions],
    )
    sides = [sample.sides(inside, view) for _, inside, view in again]
    confirmed = np.zeros(len(leads))
    for (at, inside, view), histogram in zip(
        again, histograms([layouts[one[0]] for one in again], sides, sample.rows.weights), strict=True
    ):
        claim, real, _, level = leads[at]
        evidence = as_evidence(
            {name: sample.in_view(cell_sums, view).contrast(inside) for name, cell_sums in sums[at].items()}, histogram
        )
        p = p_value(claim, evidence, sample.rows.context, floor)
        confirmed[at] += widened(p, _variance_factor(claim.question, real.main, evidence.main)) <= level
    return confirmed / len(splits_of[0])
