"""The result of an audit."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax.confirmation.details import Details
from fidjax.confirmation.verdicts import CONFIRMED, ranked
from fidjax.encoding.profiles import Profiles
from fidjax.encoding.subgroups import Subgroup
from fidjax.errors import InputError
from fidjax.files import replacing
from fidjax.results import saved, words
from fidjax.results.table import as_text_cells
from fidjax.tables.sources import open_source


@dataclass(eq=False, repr=False)
class Audit:
    """Every candidate subgroup with its held-out figures. docs/findings.md explains the columns."""

    candidates: pd.DataFrame
    _subgroups: list[Subgroup | None]
    info: dict[str, Any]
    """The data, model, score, output, unit, options, device and versions."""
    notes: list[str]
    """What was sampled, set aside or assumed."""
    _details: dict[int, Details]
    _live: Any = None

    @property
    def findings(self) -> pd.DataFrame:
        """The candidates that are confirmed, large enough and not near-duplicates, best first."""
        return ranked(self.candidates[self.candidates["verdict"] == CONFIRMED])

    def _subgroup(self, id: int) -> Subgroup:
        if isinstance(id, bool) or not isinstance(id, int | np.integer) or not 0 <= id < len(self._subgroups):
            raise InputError(f"There is no candidate {id!r}. Take an id from the index of findings or candidates.")
        if (subgroup := self._subgroups[id]) is None:
            raise InputError(f"Candidate {id} has no subgroup: {self.candidates.at[id, 'status']}.")
        return subgroup

    def _data(self) -> Any:
        if self._live is None:
            raise InputError("A saved audit holds no rows, and this needs them. Run the audit again.")
        return self._live

    def members(self, id: int, table: Any) -> Float[np.ndarray, "rows"]:
        """Each row's membership, from 0 to 1, for any table or file that has the sensitive columns."""
        subgroup, source, kinds = self._subgroup(id), open_source(table, "table"), self.info["sensitive"]
        columns = [name for name in source.empty.columns if str(name) in kinds]
        # The empty table comes first, so that a missing column is an error even without rows.
        first = subgroup.members(Profiles.of(source.empty, kinds))
        return np.concatenate(
            [first, *(subgroup.members(Profiles.of(c, kinds)) for c in source.chunks(2**18, columns))]
        )

    def evaluate(self, mask: Any) -> pd.DataFrame:
        """Every feature's held-out FID in a subgroup of your own: a membership from 0 to 1 for each row.

        The p-values are adjusted over the features. They hold if the mask was chosen without the held-out rows.
        """
        return self._data().evaluate(mask)

    def details(self, id: int) -> Details:
        """The tables behind a candidate's pictures, and its fairness metrics."""
        subgroup = self._subgroup(id)
        if id not in self._details:
            if pd.isna(self.candidates.at[id, "fid"]):
                raise InputError(f"Candidate {id} has too few held-out rows to describe.")
            (self._details[int(id)],) = self._data().details(self.candidates.loc[[id]], [subgroup])
        return self._details[id]

    def describe(self, id: int) -> str:
        """A candidate in plain sentences."""
        self._subgroup(id)
        return " ".join(words.sentences(self.candidates.loc[id], self.info))

    def save(self, path: str | Path) -> None:
        """Write the audit, without its rows, for `fidjax.load`."""
        saved.write(path, saved.Contents(self.candidates, self._subgroups, self.info, self.notes, self._details))

    def report(self, path: str | Path) -> None:
        """Write one HTML page that needs no network."""
        from fidjax.report.page import render

        page = render(self)
        with replacing(path) as draft:
            draft.write_text(page, "utf-8")

    def to_csv(self, path: str | Path) -> None:
        """Write the findings for a spreadsheet."""
        with replacing(path) as draft:
            as_text_cells(self.findings).to_csv(draft, encoding="utf-8-sig")

    def to_json(self) -> str:
        """The findings, the notes and `info`. What cannot be estimated is null."""
        findings = saved.records(self.findings.reset_index())
        content = {
            "summary": words.headline(self.candidates),
            "findings": findings,
            "notes": self.notes,
            "info": self.info,
        }
        return json.dumps(content, indent=1, allow_nan=False, default=saved.plain)

    def __rich__(self) -> Any:
        return words.terminal(self.candidates, self.findings, self.info, self.notes)

    def __repr__(self) -> str:
        return words.as_text(self.__rich__())

    def _repr_html_(self) -> str:
        return words.notebook(self.candidates, self.findings, self.info, self.notes)


def load(path: str | Path) -> Audit:
    """Open what `Audit.save` wrote."""
    return Audit(*saved.read(path))
