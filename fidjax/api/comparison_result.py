"""The result of a comparison."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Float
from rich.console import Group

from fidjax.encoding.subgroups import Rule
from fidjax.errors import InputError
from fidjax.files import check_harmless, replacing
from fidjax.notices import general_notes
from fidjax.pipeline.leads.details import LeadDetails
from fidjax.results import changes as words_of_changes
from fidjax.results import saved, views, words
from fidjax.results.changes import ComparisonInfo
from fidjax.results.known import known_items, open_items
from fidjax.results.members import members_in
from fidjax.results.table import write_csv
from fidjax.types import TableLike


@dataclass(eq=False, repr=False)
class Comparison:
    """What changed between two tables or two models, and for whom. `compare` makes one.

    Attributes
    ----------
    changes : DataFrame
        The confirmed changes, the largest first, with the columns of `Audit.leads` and three more. Its index is the
        change's id. The `subgroup` of a change that holds for all is "everyone".

        - `magnitude`: the change in standard deviations of what was measured, from 0 to about 2. A column that came,
          went or changed its kind has 2.
        - `before`, `in_subgroup`, `effect`: the group's earlier figure, its later one, and the change. `ci_low` and
          `ci_high` are a 95% interval for that.
        - `elsewhere_before`, `elsewhere`: everyone else's two figures.
    info : dict
        What was compared, and how.

        - `before`, `after`: each one's `data`, `rows`, `data_hash`, `model`, `model_hash` and `model_file`, as in an
          audit's `info`.
        - `target`, `target_class`, `sensitive`, `columns`: what both have. The last is a count.
        - `exact_levels`: as for an audit.
        - `compared`, `checks`: whether "tables", "models" or both were compared; and what was sought.
        - `detectable`: the magnitude from which a change for everyone would show; None if no tables were compared.
        - `stale`: whether the later table has the earlier one's rows, in any order.
        - `tested`, `untested`, `negligible`: the possible changes that were tested, those with too few rows for
          that, and those that were confirmed but too small to list.
        - `least_size`: the smallest share of the rows that a group could have.
        - `date`, `options`, `versions`: when it ran, with what arguments, and with what.
    notes : list of str
        What was sampled, or could not be compared.
    """

    changes: pd.DataFrame
    info: ComparisonInfo
    notes: list[str]
    _rules: list[Rule]
    _details: list[LeadDetails | None]
    _inputs: list[Path | None] = field(default_factory=list)

    def _place(self, id: int) -> int:
        if isinstance(id, bool) or not isinstance(id, int | np.integer) or not 0 <= id < len(self._rules):
            raise InputError(f"There is no change {id!r}. Take an id from the index of changes.")
        return int(id)

    def members(self, id: int, table: TableLike) -> Float[np.ndarray, "rows"]:
        """Give each row's membership of the subgroup that changed.

        Parameters
        ----------
        id : int
            From the index of `changes`.
        table : table or path
            Any rows that have the sensitive columns.

        Returns
        -------
        array of shape (rows,)
            0 or 1.

        Examples
        --------
        >>> import fidjax
        >>> people = {"age": [20, 30, 40, 70] * 100}
        >>> before, after = (fidjax.search({"debt": [0, 1, 2, last] * 100}, people, sizes="auto") for last in (3, 9))
        >>> fidjax.compare(before, after).members(0, {"age": [25, 70]})
        array([0., 1.])
        """
        return members_in(table, self._rules[self._place(id)], self.info["sensitive"], self.info["exact_levels"])

    def describe(self, id: int) -> str:
        """Tell a change in plain sentences.

        Parameters
        ----------
        id : int
            From the index of `changes`.

        Returns
        -------
        str

        Examples
        --------
        >>> import fidjax
        >>> people = {"age": [20, 30, 40, 70] * 100}
        >>> before, after = (fidjax.search({"debt": [0, 1, 2, last] * 100}, people, sizes="auto") for last in (3, 9))
        >>> fidjax.compare(before, after).describe(0)[:14]
        'Where age > 40'
        """
        change = self.changes.iloc[self._place(id)]
        return f"{change['summary']} {words.aside(change)}"

    def details(self, id: int) -> LeadDetails:
        """Give the tables behind a change's picture, which `plots.evidence` draws.

        Parameters
        ----------
        id : int
            From the index of `changes`.

        Returns
        -------
        LeadDetails
            `inside` stands for the group's later rows, and `outside` for its earlier ones.

        Examples
        --------
        >>> import fidjax
        >>> people = {"age": [20, 30, 40, 70] * 100}
        >>> before, after = (fidjax.search({"debt": [0, 1, 2, last] * 100}, people, sizes="auto") for last in (3, 9))
        >>> fidjax.compare(before, after).details(0).across
        'importance of debt'
        """
        if (details := self._details[self._place(id)]) is None:
            raise InputError(f"Change {id} is a fact about the table, and has no picture.")
        return details

    def report(self, path: str | Path) -> None:
        """Write one HTML page, which needs no network.

        Parameters
        ----------
        path : path
            The file, which is written whole or not at all.

        Examples
        --------
        >>> import fidjax
        >>> people = {"age": [20, 30, 40, 70] * 100}
        >>> before, after = (fidjax.search({"debt": [0, 1, 2, last] * 100}, people, sizes="auto") for last in (3, 9))
        >>> fidjax.compare(before, after).report("changes.html")
        """
        from fidjax.report.comparison import render  # matplotlib is slow to import

        check_harmless([path], self._inputs)
        page = render(self)
        with replacing(path) as draft:
            draft.write_text(page, "utf-8")

    def to_csv(self, path: str | Path) -> None:
        """Write the changes for a spreadsheet. Text that it would run as a formula gets an apostrophe.

        Parameters
        ----------
        path : path
            The file, which is written whole or not at all.

        Examples
        --------
        >>> import fidjax
        >>> people = {"age": [20, 30, 40, 70] * 100}
        >>> before, after = (fidjax.search({"debt": [0, 1, 2, last] * 100}, people, sizes="auto") for last in (3, 9))
        >>> fidjax.compare(before, after).to_csv("changes.csv")
        """
        check_harmless([path], self._inputs)
        write_csv(self.changes, path)

    def to_json(self) -> str:
        """Give the comparison as JSON text.

        Returns
        -------
        str
            An object with the `changes`, the `known` ones, a `summary`, the `notes` and `info`. What cannot be
            estimated is null.

        Examples
        --------
        >>> import fidjax
        >>> people = {"age": [20, 30, 40, 70] * 100}
        >>> before, after = (fidjax.search({"debt": [0, 1, 2, last] * 100}, people, sizes="auto") for last in (3, 9))
        >>> json.loads(fidjax.compare(before, after).to_json())["summary"]
        '1 change.'
        """
        content = {
            "changes": saved.records(open_items(self.changes).reset_index()),
            "known": saved.records(known_items(self.changes).reset_index()),
            "summary": words_of_changes.headline(self.changes, self.info),
            "notes": general_notes(self.notes),
            "info": self.info,
        }
        return json.dumps(content, indent=1, allow_nan=False, default=saved.plain)

    def __rich__(self) -> Group:
        return views.changes_for_terminal(self.changes, self.info, self.notes)

    def __repr__(self) -> str:
        return views.as_text(self.__rich__())

    def _repr_html_(self) -> str:
        return views.changes_for_notebook(self.changes, self.info, self.notes)
