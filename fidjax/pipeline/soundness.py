"""A lead's own figure can vanish while its column is still wrong. What else is amiss there?"""

from typing import NamedTuple

from fidjax.checks.leads import diagnosis
from fidjax.checks.leads.bins import ColumnBins
from fidjax.checks.leads.question import Evidence
from fidjax.numerals import percent_pair

_MORE_BLANK, _EXPLAINED, _MOVED = 0.1, 0.8, 0.1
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


def _other_form(evidence: Evidence, bins: ColumnBins) -> str | None:
    mass, rows = evidence.histogram.mass, max(min(side.effective_rows for side in evidence.main), 1)
    found = diagnosis.diagnose(bins, mass, rows)
    if found and found.explained >= _EXPLAINED and found.share >= _MOVED:
        is_pile = found.kind in (diagnosis.DEFAULT, diagnosis.CAP, diagnosis.FLOOR)
        return _FORMS[found.kind].format(bins.text(bins.value_at(found.place)) if is_pile else None)
    return "are not like everyone else's" if found and found.unexplained >= _GROSS else None


def soundness(of_blanks: Evidence, bins: ColumnBins) -> Soundness:
    """`of_blanks` is the evidence of `Missing` for the column and the group, which has the column's histogram."""
    (inside, outside), gap = (side.ratio for side in of_blanks.main), of_blanks.main.difference
    form = _other_form(of_blanks, bins)
    other_form = form and f"It has taken another form: the group's values {form}."
    if not gap.value - gap.half_width >= _MORE_BLANK / 2 or gap.value < _MORE_BLANK:
        return Soundness(other_form=other_form)
    blanks = "The column is now blank in {} of the group's rows, against {} elsewhere."
    return Soundness(gap.value, blanks.format(*percent_pair(inside, outside)), other_form)
