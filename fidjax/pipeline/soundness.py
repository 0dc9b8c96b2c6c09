"""A lead's or a flaw's own figure can vanish while its column is still wrong. What else is amiss there?"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from fidjax.checks.leads import diagnosis
from fidjax.checks.leads.bins import BLANK, PLACES, ColumnBins, Distinct
from fidjax.encoding.profiles import Profiles
from fidjax.numerals import percent_pair

Mass = Float[np.ndarray, "2 places"]
_MORE_BLANK, _EXPLAINED, _MOVED, _CUT_OFF = 0.1, 0.8, 0.1, 0.05
_GROSS = 0.4
"""In nats a row: a divergence from everyone else's values that no ordinary difference leaves."""
_FORMS = {
    diagnosis.DEFAULT: "pile up at {}",
    diagnosis.CAP: "stop at {}",
    diagnosis.FLOOR: "begin at {}",
    diagnosis.UNIT: "are on another scale",
    diagnosis.SHIFTED: "lie in another range",
    diagnosis.SCATTERED: "scatter more widely",
    diagnosis.OWN_CODES: "are levels that others seldom have",
}


class Soundness(NamedTuple):
    more_blank: float = 0.0
    """The share of the group's rows that is blank beyond everyone else's, if that is much."""
    blanks: str | None = None
    other_form: str | None = None
    """Both are sentences, or None where nothing is amiss."""


def _cuts_off_little(found: diagnosis.Diagnosis, others: Float[np.ndarray, "bins"]) -> bool:
    """A group's first or last value is no limit unless others go well beyond it."""
    beyond = {diagnosis.CAP: others[found.place + 1 :], diagnosis.FLOOR: others[: found.place]}
    return found.kind in beyond and beyond[found.kind].sum() < _CUT_OFF * others.sum()


def _other_form(bins: ColumnBins, mass: Mass, rows: float) -> str | None:
    found = diagnosis.diagnose(bins, mass, rows)
    if not found:
        return None
    if found.explained >= _EXPLAINED and found.share >= _MOVED and not _cuts_off_little(found, mass[1, : len(bins)]):
        is_pile = found.kind in (diagnosis.DEFAULT, diagnosis.CAP, diagnosis.FLOOR)
        return _FORMS[found.kind].format(bins.text(bins.value_at(found.place)) if is_pile else None)
    return "are not like the others" if found.unexplained >= _GROSS else None


def soundness(bins: ColumnBins, mass: Mass, rows: float) -> Soundness:
    """`mass` is the column's histogram in a group and elsewhere. `rows` are the effective ones of the smaller side."""
    if not mass.sum(1).all():
        return Soundness()
    (inside, outside), form = mass[:, BLANK] / mass.sum(1), _other_form(bins, mass, max(rows, 1))
    other_form, middle = form and f"It has taken another form: the values there {form}.", (inside + outside) / 2
    if inside - outside < max(_MORE_BLANK, 3 * np.sqrt(middle * (1 - middle) / max(rows, 1))):
        return Soundness(other_form=other_form)
    blanks = "The column is now blank in {} of the rows there, against {} elsewhere."
    return Soundness(inside - outside, blanks.format(*percent_pair(inside, outside)), other_form)


def soundness_in(profiles: Profiles, name: str, inside: Bool[np.ndarray, "rows"]) -> Soundness:
    """For a flaw, in the raw sample."""
    if name in profiles.levels:
        bins = ColumnBins.of_levels(column := Distinct(np.array(profiles.levels[name], object), profiles.columns[name]))
    else:
        bins = ColumnBins.of_numbers(column := Distinct.of_numbers(profiles.columns[name]), name in profiles.dates)
    mass = np.array([np.bincount(bins.codes(column)[side], None, PLACES) for side in (inside, ~inside)], float)
    return soundness(bins, mass, mass.sum(1).min())
