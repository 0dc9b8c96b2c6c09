"""The result of an audit."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Float
from rich.console import Group

from fidjax.encoding.profiles import Profiles
from fidjax.encoding.subgroups import Subgroup
from fidjax.errors import InputError
from fidjax.files import replacing
from fidjax.inference.verdicts import findings_of
from fidjax.pipeline.confirm import evaluate
from fidjax.pipeline.details import Details
from fidjax.pipeline.run import Run
from fidjax.pipeline.summary import Info
from fidjax.results import saved, words
from fidjax.results.table import as_text_cells, tidy
from fidjax.tables.opening import open_source
from fidjax.types import Column, Table

DETAILED = 12
"""Findings whose pictures and metrics are kept with the audit."""


@dataclass(eq=False, repr=False)
class Audit:
    """Every candidate subgroup with its held-out figures. `audit`, `search` and `load` make one.

    Attributes
    ----------
    candidates : DataFrame
        A row for each feature × measure × band × direction, whose index is the candidate's id. What cannot be
        estimated is NaN. Figures come from held-out rows, unless their name begins with ``train_``.

        - `feature`, `measure`: what is audited: the importance (signed), or its absolute value (magnitude).
        - `band_low`, `band_high`, `size_free`: the allowed share of rows. A size-free search maximises the impact.
        - `direction`: +1 seeks a high mean, and -1 a low one.
        - `status`: "ok", or why there is no subgroup.
        - `subgroup`, `in_words`: the exact definition; and, for a finding, a plainer one.
        - `method`: the search that found it.
        - `train_size`, `train_fid`: its size and FID on the training rows. The search inflates this FID.
        - `train_bound`: no subgroup of at least `band_low` has a training FID beyond this.
        - `rows`, `size`: its held-out rows, and their share of the weight.
        - `population`, `in_subgroup`, `fid`: everyone's mean, the subgroup's, and the difference.
        - `ci_low`, `ci_high`: a 95% interval for this one FID.
        - `p_adjusted`: two-sided, and adjusted over all candidates.
        - `fid_values`, `fid_use`, `kind`: the part of the FID that comes from other values of the feature, the part
          that comes from another use of the same values, and which is the larger.
        - `impact`, `impact_low`: |fid|·√(size / (1 − size)), and the same for the interval's end nearest 0.
        - `share`: `impact_low` over the model's total importance. Findings are ranked by it.
        - `verdict`, `duplicate_of`: confirmed, duplicate (of that id), negligible, not significant or not estimable.
        - `detectable`: the |fid| that this test would confirm four times in five.
        - `spread`, `spread_inside`: the standard deviation for everyone, and in the subgroup.
        - `solver`, `rounds`, `gap`: how the game or LIN-FID's optimiser ended.
    findings : DataFrame
        The candidates that are confirmed, large enough and not near-duplicates, best first.
    info : dict
        What was audited, and how.

        - `data`, `rows`, `training_rows`, `held_out_rows`, `weighted`, `features`: the table's name and size.
        - `sensitive`: each attribute's kind, "number" or "category".
        - `model`, `fitted_here`, `score`: its name, whether the audit fitted it, and its held-out score.
        - `notion`, `explainer`, `output`, `unit`: what the importances are.
        - `options`, `device`, `versions`: the search's options, and where and with what it ran.
    notes : list of str
        What was sampled, set aside or assumed.
    run : object
        The records of the audit's stages, which the follow-ups work from. Their fields are not part of the stable
        interface. A saved audit has none, and raises `InputError`.
    """

    candidates: pd.DataFrame
    _subgroups: list[Subgroup | None]
    info: Info
    notes: list[str]
    _details: dict[int, Details]
    _run: Run | None = None

    @property
    def findings(self) -> pd.DataFrame:
        return findings_of(self.candidates)

    @property
    def run(self) -> Run:
        if self._run is None:
            raise InputError("A saved audit holds no rows, and this needs them. Run the audit again.")
        return self._run

    def subgroup(self, id: int) -> Subgroup:
        """Give a candidate's subgroup.

        Parameters
        ----------
        id : int
            From the index of `findings` or `candidates`.

        Returns
        -------
        object
            It prints as the column `subgroup` does, and two are equal if they have the same definition.

        Examples
        --------
        >>> import fidjax
        >>> audit = fidjax.search({"debt": [0.0, 0.1, 0.2, 3.0] * 100}, {"age": [20, 30, 40, 70] * 100}, sizes="auto")
        >>> print(audit.subgroup(audit.findings.index[0]))
        age > 40
        """
        if isinstance(id, bool) or not isinstance(id, int | np.integer) or not 0 <= id < len(self._subgroups):
            raise InputError(f"There is no candidate {id!r}. Take an id from the index of findings or candidates.")
        if (subgroup := self._subgroups[id]) is None:
            raise InputError(f"Candidate {id} has no subgroup: {self.candidates.at[id, 'status']}.")
        return subgroup

    def members(self, id: int, table: Table) -> Float[np.ndarray, "rows"]:
        """Give each row's membership of a candidate's subgroup.

        Parameters
        ----------
        id : int
            From the index of `findings` or `candidates`.
        table : table or path
            Any rows that have the sensitive columns.

        Returns
        -------
        array of shape (rows,)
            From 0 to 1.

        Examples
        --------
        >>> import fidjax
        >>> audit = fidjax.search({"debt": [0.0, 0.1, 0.2, 3.0] * 100}, {"age": [20, 30, 40, 70] * 100}, sizes="auto")
        >>> audit.members(audit.findings.index[0], {"age": [25, 65]})
        array([0., 1.])
        """
        subgroup, source, kinds = self.subgroup(id), open_source(table, "table"), self.info["sensitive"]
        columns = [name for name in source.empty.columns if str(name) in kinds]
        # The empty table comes first, so that a missing column is an error even without rows.
        first = subgroup.members(Profiles.of(source.empty, kinds))
        return np.concatenate(
            [first, *(subgroup.members(Profiles.of(c, kinds)) for c in source.chunks(2**18, columns))]
        )

    def evaluate(self, mask: Column) -> pd.DataFrame:
        """Measure every feature's held-out FID in a subgroup of your own.

        Parameters
        ----------
        mask : column name, or a value for each row
            Each row's membership: True or False, or a share from 0 to 1.

        Returns
        -------
        DataFrame
            A row for each feature and measure, the largest share first, with held-out columns of `candidates`. The
            p-values are adjusted over those rows. They hold if the mask was chosen without the held-out rows.

        Examples
        --------
        >>> import fidjax
        >>> audit = fidjax.search({"debt": [0.0, 0.1, 0.2, 3.0] * 100}, {"age": [20, 30, 40, 70] * 100}, sizes="auto")
        >>> audit.evaluate([False, False, True, True] * 100)["feature"].tolist()
        ['debt', 'debt']
        """
        with self.run.resumed():
            return evaluate(self.run.tallied, *self.run.masked(mask))

    def details(self, id: int) -> Details:
        """Give the tables behind a candidate's pictures, and its fairness metrics.

        A saved audit has them for its first 12 findings, and for any others that were asked for before saving.

        Parameters
        ----------
        id : int
            From the index of `findings` or `candidates`.

        Returns
        -------
        Details

        Examples
        --------
        >>> import fidjax
        >>> audit = fidjax.search({"debt": [0.0, 0.1, 0.2, 3.0] * 100}, {"age": [20, 30, 40, 70] * 100}, sizes="auto")
        >>> audit.details(audit.findings.index[0]).composition["subgroup"].tolist()
        [0.0, 0.0, 0.0, 1.0]
        """
        self.subgroup(id)
        if id not in self._details:
            if pd.isna(self.candidates.at[id, "fid"]):
                raise InputError(f"Candidate {id} has too few held-out rows to describe.")
            with self.run.resumed():
                (self._details[int(id)],) = self.run.details([id])
        return self._details[id]

    def describe(self, id: int) -> str:
        """Tell a candidate in plain sentences.

        Parameters
        ----------
        id : int
            From the index of `findings` or `candidates`.

        Returns
        -------
        str

        Examples
        --------
        >>> import fidjax
        >>> audit = fidjax.search({"debt": [0.0, 0.1, 0.2, 3.0] * 100}, {"age": [20, 30, 40, 70] * 100}, sizes="auto")
        >>> audit.describe(audit.findings.index[0]).split(". ")[0]
        'debt is higher where age > 40'
        """
        self.subgroup(id)
        return " ".join(words.sentences(self.candidates.loc[id], self.info))

    def save(self, path: str | Path) -> None:
        """Write the audit for `fidjax.load`, without its rows and without pickle.

        Parameters
        ----------
        path : path
            The file, which is written whole or not at all.

        Examples
        --------
        >>> import fidjax
        >>> audit = fidjax.search({"debt": [0.0, 0.1, 0.2, 3.0] * 100}, {"age": [20, 30, 40, 70] * 100}, sizes="auto")
        >>> audit.save("audit.fidjax")
        """
        saved.write(path, saved.Contents(self.candidates, self._subgroups, self.info, self.notes, self._details))

    def report(self, path: str | Path) -> None:
        """Write one HTML page, which needs no network.

        Parameters
        ----------
        path : path
            The file, which is written whole or not at all.

        Examples
        --------
        >>> import fidjax
        >>> audit = fidjax.search({"debt": [0.0, 0.1, 0.2, 3.0] * 100}, {"age": [20, 30, 40, 70] * 100}, sizes="auto")
        >>> audit.report("report.html")
        """
        from fidjax.report.page import render

        page = render(self)
        with replacing(path) as draft:
            draft.write_text(page, "utf-8")

    def to_csv(self, path: str | Path) -> None:
        """Write the findings for a spreadsheet. Text that it would run as a formula gets an apostrophe.

        Parameters
        ----------
        path : path
            The file, which is written whole or not at all.

        Examples
        --------
        >>> import fidjax
        >>> audit = fidjax.search({"debt": [0.0, 0.1, 0.2, 3.0] * 100}, {"age": [20, 30, 40, 70] * 100}, sizes="auto")
        >>> audit.to_csv("findings.csv")
        """
        with replacing(path) as draft:
            as_text_cells(self.findings).to_csv(draft, encoding="utf-8-sig")

    def to_json(self) -> str:
        """Give the audit as JSON text.

        Returns
        -------
        str
            An object with a `summary`, the `findings`, the `notes` and `info`. What cannot be estimated is null.

        Examples
        --------
        >>> import fidjax
        >>> audit = fidjax.search({"debt": [0.0, 0.1, 0.2, 3.0] * 100}, {"age": [20, 30, 40, 70] * 100}, sizes="auto")
        >>> json.loads(audit.to_json())["findings"][0]["subgroup"]
        'age > 40'
        """
        content = {
            "summary": words.headline(self.candidates),
            "findings": saved.records(self.findings.reset_index()),
            "notes": self.notes,
            "info": self.info,
        }
        return json.dumps(content, indent=1, allow_nan=False, default=saved.plain)

    def __rich__(self) -> Group:
        return words.terminal(self.candidates, self.findings, self.info, self.notes)

    def __repr__(self) -> str:
        return words.as_text(self.__rich__())

    def _repr_html_(self) -> str:
        return words.notebook(self.candidates, self.findings, self.info, self.notes)


def audit_of(run: Run, notes: list[str]) -> Audit:
    first_findings = findings_of(run.confirmed.candidates).index[:DETAILED].tolist()
    details = dict(zip(first_findings, run.details(first_findings), strict=True))
    return Audit(tidy(run.confirmed.candidates), run.searched.subgroups, run.info, list(notes), details, run)


def load(path: str | Path) -> Audit:
    """Open what `Audit.save` wrote, in this or any earlier release.

    Parameters
    ----------
    path : path
        The saved audit.

    Returns
    -------
    Audit
        It gives the same tables, members, plots and report. `evaluate` and most follow-ups need the live audit.

    Examples
    --------
    >>> import fidjax
    >>> audit = fidjax.search({"debt": [0.0, 0.1, 0.2, 3.0] * 100}, {"age": [20, 30, 40, 70] * 100}, sizes="auto")
    >>> audit.save("audit.fidjax")
    >>> load("audit.fidjax").findings["subgroup"].tolist()
    ['age > 40']
    """
    return Audit(*saved.read(path))
