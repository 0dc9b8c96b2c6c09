"""The result of an audit."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from rich.console import Group

from fidjax.api.rechecking import Given, Reported, recheck
from fidjax.checks.flaws.pictures import FlawDetails
from fidjax.checks.leads import Definition
from fidjax.encoding.subgroups import Rule, Subgroup
from fidjax.errors import InputError, check_choice
from fidjax.files import check_harmless, replacing
from fidjax.inference.verdicts import findings_of
from fidjax.notices import general_notes
from fidjax.pipeline.confirm import evaluate
from fidjax.pipeline.details import Details
from fidjax.pipeline.flaws import FoundFlaw
from fidjax.pipeline.group_metrics import tidy_group_metrics
from fidjax.pipeline.leads.backing import Mark
from fidjax.pipeline.leads.details import LeadDetails
from fidjax.pipeline.masks import Mask
from fidjax.pipeline.paths import path_of
from fidjax.pipeline.recheck import SavedLead
from fidjax.pipeline.run import Run
from fidjax.pipeline.summary import Info
from fidjax.results import overview, saved, views, words
from fidjax.results.flaws import tidy_flaws
from fidjax.results.known import Known, comments_on_verdicts, entries_of, known_items, open_items, starter
from fidjax.results.leads import tidy_leads, with_marks
from fidjax.results.marked import rows_of_flaw, rows_of_lead
from fidjax.results.members import members_in, reading_as_before, rows_of_place
from fidjax.results.rounding import rounded_candidates, rounded_leads, without_pictures
from fidjax.results.table import write_csv
from fidjax.runtime import running
from fidjax.tables.frames import label
from fidjax.tables.roles import check_not_features
from fidjax.types import Column, Estimator, Name, TableLike

if TYPE_CHECKING:
    from distributed import Client

AnyDetails = Details | LeadDetails | FlawDetails


@dataclass(eq=False, repr=False)
class Audit:
    """A table's flaws, its leads, and every candidate subgroup. `audit`, `search` and `load` make one.

    Attributes
    ----------
    flaws : DataFrame
        Facts about the table itself, counted on all rows, the gravest first. Its index is the flaw's id, which is no
        lead's or candidate's.

        - `kind`: leak, repeats, missing, disguised, capped, heaped, impossible, selection, unit, copy or proxy.
        - `columns`: a list of those that it is about.
        - `where`: a rule on any columns, or "everyone".
        - `rows`, `share`: the rows that show it, and their share of the table.
        - `most_affected`: the sensitive subgroup that it hits most, if held-out rows confirm one; or None.
        - `summary`, `advice`, `key`, `known`: as for a lead.
    leads : DataFrame
        What is worth a person's time, ranked by how much is wrong for how many, with context last. Its index is the
        lead's id, which is none of the candidates'. Figures come from held-out rows.

        - `check`, `feature`, `subgroup`: the kind of cause, the column (None for an outcome), and the group's rule.
        - `kind`: the fault that it looks like, named as for a flaw; or pile, label, noise, coding, use, direct
          or statistic.
        - `target_class`: in an audit of several classes, the one that it is about. Otherwise None.
        - `size`, `rows`: the group's share of the weight, and its held-out rows.
        - `measure`, `in_subgroup`, `elsewhere`: what was measured, and its value in the group and outside it.
        - `effect`, `ci_low`, `ci_high`: the group's factor if the measure is one, or else its difference from
          everyone else; with a 95% interval.
        - `p_adjusted`: adjusted over all checks.
        - `stability`: the share of 20 other splits in which much the same group is found, and confirmed.
        - `summary`, `advice`, `also`: one sentence, what to check next, and the leads that were folded into it.
        - `key`: its check, column and group in outline, which stay the same in a recheck and in later audits.
        - `known`: the comment that `known` has for that key; None if it has none, or if the lead has grown.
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
          that comes from another use of the same values, and which is the larger. LIN-FID's kind is "base rate"
          where the target is one of classes, and a logistic regression does not confirm the other use.
        - `impact`, `impact_low`: |fid|·√(size / (1 − size)), and the same for the interval's end nearest 0.
        - `share`: `impact_low` over the model's total importance. Findings are ranked by it.
        - `verdict`, `duplicate_of`: confirmed, duplicate (of that id), negligible, not significant, not estimable, or
          memorised (it fails for a model that has not seen the held-out rows).
        - `detectable`: the |fid| that this test would confirm four times in five.
        - `spread`, `spread_inside`: the standard deviation for everyone, and in the subgroup.
        - `target_class`: as for a lead.
        - `solver`, `rounds`, `gap`: how the game or LIN-FID's optimiser ended.
    findings : DataFrame
        The candidates that are confirmed, large enough and not near-duplicates, best first.

        - `stability`: the share of 20 resamples of the training rows in which the search finds much the same group.
        - `backed`: whether the data backs the model's use of a feature or an attribute, if the finding is about that.
        - `backing`, `backing_low`, `backing_high`: the share of the use that it bears out, with a 95% interval.
    group_metrics : DataFrame
        The model's rates for everyone, for each level of each attribute, and for each pair, at the deployed threshold.
        It counts all rows for a model that was fitted elsewhere, and otherwise the held-out rows. It has the figures
        that the inputs allow, each with the limits of a 95% interval as ``_low`` and ``_high``.

        - `attributes`, `subgroup`, `rows`, `size`: the attribute or the pair, the group, and its rows and weight.
        - `selection_rate`: the share that the model puts in the explained class.
        - `impact_ratio`, `reference`: that rate over the highest among these attributes' groups, and whose that is.
        - `other_impact_ratio`, `other_reference`: the same for the other class, unless `target_class` was given.
        - `tpr`, `fpr`, `accuracy`: the true-positive rate, the false-positive rate, and the share decided rightly.
        - `base_rate`, `mean_prediction`, `calibration_gap`: the observed share of the class, the mean predicted
          probability, and the second less the first.
        - `calibration_error`: the mean absolute gap over ten bins of the probability.
        - `mean_target`, `bias`, `mean_absolute_error`: for a regression. The bias is the prediction less the target.
        - `target_class`: only there in an audit of several classes, which has these rows for each.
        - `remark`: only there if the errors are an out-of-fold copy's, or if some figures are withheld.
    info : dict
        What was audited, and how.

        - `data`, `rows`, `training_rows`, `held_out_rows`, `weighted`, `features`: the table's name and size.
        - `target`, `target_class`: what is predicted, by name; None if it is not known, or is no class.
        - `other_class`: the name of the second class, if there are two.
        - `classes`: in an audit of several, what differs by class, such as its `score`. Otherwise empty.
        - `key`: the column that became the groups because it was found to repeat, or None.
        - `examined`: the "rows" and "columns" that flaws were sought in, or None if none were sought.
        - `date`, `data_hash`, `model_hash`: the day, in UTC; a hash of all audited cells; and a hash of the
          model's outputs on up to 500 training rows, or else of the given importances.
        - `model_file`: the name and SHA-256 of the file that the command line loaded, or None.
        - `effective_rows`, `groups`: for "training" and "held_out", the equal rows that the weighted ones count as;
          and the number of groups, or None.
        - `sensitive`: each attribute's kind, "number", "date" or "category".
        - `exact_levels`: the attributes in which levels that differ only in case or spaces stay apart.
        - `model`, `fitted_here`, `score`: its name, whether the audit fitted it, and its held-out score.
        - `out_of_fold_score`: None, unless the model was fitted on the held-out rows. Then that of one that was not.
        - `notion`, `explainer`, `output`, `unit`: what the importances are.
        - `plain_unit`: what turns that unit into points of probability, or into the target's own; or None.
        - `checks`, `uses_directly`: the checks that ran, and the attributes that change the model's output.
        - `checks_without_lead`, `checks_left_out`: those that found all sound; and why each other did not run.
        - `least_size`: the smallest share of the rows that a lead's group could have.
        - `untested_leads`: the possible leads that had too few held-out rows to test; None if all would have had.
        - `mismatches`: how the table does not suit a fitted model. They are the first `notes` too.
        - `settings`, `options`: the call's arguments for the table and the model, and those for the search.
        - `device`, `versions`: where and with what it ran.
    notes : list of str
        What was sampled, set aside or assumed. A note may quote a row; the report, the JSON and the saved audit
        have it without.
    run : object
        The records of the audit's stages, which the follow-ups work from. Their fields are not part of the stable
        interface. A saved audit has none, and raises `InputError`.
    """

    candidates: pd.DataFrame
    _subgroups: list[Subgroup | None]
    info: Info
    notes: list[str]
    _details: dict[int, Details | LeadDetails]
    _run: Run | None = None
    leads: pd.DataFrame = field(default_factory=lambda: tidy_leads([], []))
    _marks: dict[int, Mark] = field(default_factory=dict)
    _stability: dict[int, float] = field(default_factory=dict)
    group_metrics: pd.DataFrame = field(default_factory=lambda: tidy_group_metrics(pd.DataFrame()))
    _definitions: list[Definition] = field(default_factory=list)
    _flaws: list[FoundFlaw] = field(default_factory=list)
    _metrics: dict[int, pd.DataFrame] = field(default_factory=dict)
    """The metrics of a live audit's details, before any is withheld."""

    @property
    def flaws(self) -> pd.DataFrame:
        return tidy_flaws(self._flaws, len(self._subgroups))

    @property
    def findings(self) -> pd.DataFrame:
        return with_marks(findings_of(self.candidates), self._marks, self._stability)

    @property
    def run(self) -> Run:
        if self._run is None:
            raise InputError("A saved audit holds no rows, and this needs them. Run the audit again.")
        return self._run

    @property
    def _runs(self) -> list[Run]:
        """One for each class. A saved audit has none."""
        return [self._run] if self._run else []

    def _flaw(self, id: int) -> FoundFlaw | None:
        """None for the id of a lead or a candidate."""
        count = len(self._subgroups) + len(self._flaws)
        if isinstance(id, bool) or not isinstance(id, int | np.integer) or not 0 <= id < count:
            raise InputError(
                f"There is no candidate {id!r}, and no such lead or flaw. Take an id from the index of a table."
            )
        return self._flaws[id - len(self._subgroups)] if id >= len(self._subgroups) else None

    def _single(self, id: int) -> tuple["Audit", int]:
        """For a follow-up: the audit of one class that has this lead or candidate, and its id there."""
        if self._flaw(id):
            raise InputError(
                f"{id} is a flaw, and no subgroup of the attributes. Give audit.members({id}, X) as a mask."
            )
        self.subgroup(id)
        return self, int(id)

    def of_class(self, name: object) -> "Audit":
        """Give the audit of one class against the rest, out of a live audit of several.

        Whatever takes a mask or a whole audit needs it, such as `evaluate` and `compare`.

        Parameters
        ----------
        name : label
            The class, as in the column `target_class`.

        Returns
        -------
        Audit
            It has ids of its own. The leads that hold for every class are with the first.

        Examples
        --------
        >>> import fidjax
        >>> table = {"age": [20, 30, 40, 70] * 100, "plan": ["basic", "plus", "plus", "senior"] * 100}
        >>> audit = fidjax.audit(table, "plan", sensitive="age", method="marginal", sizes="auto", checks=())
        >>> audit.of_class("plus").info["target_class"]
        'plus'
        """
        if self.info["classes"]:
            raise InputError("A saved audit holds no rows. Choose a class's rows of its tables by their target_class.")
        check_choice("class", label(name), list(filter(None, [self.info["target_class"]])))
        return self

    def subgroup(self, id: int) -> Subgroup:
        """Give the subgroup of a lead or a candidate, or the rule of where a flaw is.

        Parameters
        ----------
        id : int
            From the index of `flaws`, `leads`, `findings` or `candidates`.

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
        if flaw := self._flaw(id):
            return flaw.sighting.where
        if (subgroup := self._subgroups[id]) is None:
            raise InputError(f"Candidate {id} has no subgroup: {self.candidates.at[id, 'status']}.")
        return subgroup

    def members(self, id: int, table: TableLike) -> Float[np.ndarray, "rows"]:
        """Give each row's membership of the subgroup of a lead or a candidate, or of a flaw's `where`.

        Parameters
        ----------
        id : int
            From the index of `flaws`, `leads`, `findings` or `candidates`.
        table : table or path
            Any rows that have the sensitive columns; or, for a flaw, those of its `where`.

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
        reading = reading_as_before(self.info, table)
        if flaw := self._flaw(id):
            return rows_of_place(table, flaw.sighting.where, flaw.kinds, reading)
        for run in self._runs[:1]:
            check_not_features(table, run.prepared.request.roles)
        return members_in(table, self.subgroup(id), self.info["sensitive"], self.info["exact_levels"], reading)

    def rows(self, id: int, table: TableLike) -> Bool[np.ndarray, "rows"]:
        """Mark the rows that show a flaw or a lead, such as its blanks, where `members` gives its whole group.

        Where no single row can show it, as with a leak or a weaker effect, all rows of the group are marked.

        Parameters
        ----------
        id : int
            From the index of `flaws` or `leads`.
        table : table or path
            Any rows that have its columns, and those of its group.

        Returns
        -------
        array of shape (rows,)
            True or False.

        Examples
        --------
        >>> import fidjax
        >>> table = {"debt": [1.0, None, 2.5, 4.0] * 100, "age": range(400)}
        >>> audit = fidjax.audit(table)
        >>> audit.rows(audit.flaws.index[0], table)[:4]
        array([False,  True, False, False])
        """
        reading = reading_as_before(self.info, table)
        if flaw := self._flaw(id):
            return rows_of_flaw(table, flaw, reading)
        if id not in self.leads.index:
            raise InputError(f"{id} is a finding or a candidate, which no single row shows. Use members for its group.")
        definition = dict(zip(self.leads.index, self._definitions, strict=False)).get(id)
        return rows_of_lead(table, self.leads.loc[id], definition, self.members(id, table) > 0, self.info, reading)

    def evaluate(self, mask: Column, all_rows: bool = False) -> pd.DataFrame:
        """Measure every feature's held-out FID in a subgroup of your own.

        Parameters
        ----------
        mask : column name, or a value for each row
            Each row's membership: True or False, or a share from 0 to 1.
        all_rows : bool, default False
            Measure on all rows. That suits a group that was fixed in advance, and a model that was fitted elsewhere.

        Returns
        -------
        DataFrame
            A row for each feature and measure, the largest share first, with held-out columns of `candidates`. The
            p-values are adjusted over those rows. They hold if the mask was chosen without the measured rows.

        Examples
        --------
        >>> import fidjax
        >>> audit = fidjax.search({"debt": [0.0, 0.1, 0.2, 3.0] * 100}, {"age": [20, 30, 40, 70] * 100}, sizes="auto")
        >>> audit.evaluate([False, False, True, True] * 100)["feature"].tolist()
        ['debt', 'debt']
        """
        run = self.run
        run.check_has_importances()
        with run.resumed():
            subgroup = Mask.of(mask, run.prepared.request.roles)
            parts = run.measured_rows(all_rows).viewed(subgroup.marked)
            return evaluate(run.tallied, parts, subgroup, run.options.alpha)

    def details(self, id: int) -> AnyDetails:
        """Give the tables behind the pictures of a flaw, a lead or a candidate, and the last two's fairness metrics.

        A saved audit has them for all flaws and leads, its first 12 findings, and any asked for before saving.

        Parameters
        ----------
        id : int
            From the index of `flaws`, `leads`, `findings` or `candidates`.

        Returns
        -------
        FlawDetails, LeadDetails or Details

        Examples
        --------
        >>> import fidjax
        >>> audit = fidjax.search({"debt": [0.0, 0.1, 0.2, 3.0] * 100}, {"age": [20, 30, 40, 70] * 100}, sizes="auto")
        >>> audit.details(audit.findings.index[0]).composition["subgroup"].tolist()
        [0.0, 0.0, 0.0, 1.0]
        """
        if flaw := self._flaw(id):
            return flaw.details
        self.subgroup(id)
        if id not in self._details:
            if pd.isna(self.candidates.at[id, "fid"]):
                raise InputError(f"Candidate {id} has too few held-out rows to describe.")
            with self.run.resumed():
                self._keep({int(id): self.run.details(int(id))})
        return self._details[id]

    def _keep(self, added: Mapping[int, Details | LeadDetails]) -> None:
        """Details are saved, so their metrics may give nobody away."""
        self._details |= added
        self._metrics |= {id: details.metrics for id, details in added.items()}
        shown = self.run.described.withholding(list(map(self.subgroup, self._metrics)), list(self._metrics.values()))
        for id, metrics in zip(self._metrics, shown, strict=True):
            self._details[id] = self._details[id]._replace(metrics=metrics)

    def _for_files(self) -> "Audit":
        """Without what could give away a few people."""
        if self._run is None:
            return self
        held_out, training, places = self._run.exposed
        leads, details = self.leads.index[places].tolist(), dict(self._details)
        details |= {id: without_pictures(details[id]) for id in details.keys() & {*held_out, *leads}}
        return replace(
            self,
            candidates=rounded_candidates(self.candidates, held_out, training, self.info["training_rows"]),
            leads=rounded_leads(self.leads, leads),
            notes=general_notes(self.notes),
            _details=details,
            _run=None,
        )

    def _whole_metrics(self, id: int) -> pd.DataFrame:
        self.details(id)
        return self._metrics.get(id, self._details[id].metrics)

    def describe(self, id: int) -> str:
        """Tell a flaw, a lead or a candidate in plain sentences.

        Parameters
        ----------
        id : int
            From the index of `flaws`, `leads`, `findings` or `candidates`.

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
        if flaw := self._flaw(id):
            return f"{flaw.summary} {flaw.advice}"
        self.subgroup(id)
        if id in self.leads.index:
            return f"{self.leads.at[id, 'summary']} {words.aside(self.leads.loc[id])}"
        row = with_marks(self.candidates.loc[[id]], self._marks, self._stability).iloc[0]
        return " ".join(words.sentences(row, self.info))

    def recheck(
        self,
        X: TableLike,
        y: Column | None = None,
        *,
        model: Estimator | None = None,
        sensitive: TableLike | None = None,
        weights: Column | None = None,
        groups: Column | None = None,
        ignore: Collection[Name] = (),
        importances: TableLike | None = None,
        background: TableLike | None = None,
        threshold: float | None = None,
        offset: Column | None = None,
        known: Known = None,
        client: "Client | None" = None,
        device: str | None = None,
        memory: int | str | None = None,
        progress: bool = False,
        worker_device: str | None = None,
    ) -> pd.DataFrame:
        """Measure the leads and flaws on all rows of a new table, or with a new model, and say if each is still there.

        An argument that is left out is as it was in the audit, if the new table has a column of that name.

        Parameters
        ----------
        X : table
            The new rows, as `fidjax.audit` takes them.
        y : column name, or a value for each row, optional
            The target. Leads of reliability and of the outcome need it.
        model : estimator or function, optional
            Leads about the model need it. By default, a live audit's own serves, and a model that the audit fitted
            is fitted again to the new table. A saved audit does not hold your model.
        sensitive : column names, or table, optional
            The attributes, if they are not columns of `X`.
        weights : column name, or a value for each row, optional
            Sample weights.
        groups : column name, or a value for each row, optional
            Who or what each row belongs to.
        ignore : list of column names, optional
            Further columns to leave out of the model.
        importances : table, optional
            The new rows' importances, in place of a model.
        background : table, optional
            The rows that SHAP values are measured against. A saved audit does not hold them.
        threshold : float, optional
            The deployed cut-off.
        offset : column name, or a value for each row, optional
            A term that is added to the model's margin.
        known : path or dict, optional
            As for `fidjax.audit`. What was known to the audit still is.
        client : dask.distributed.Client, optional
            A cluster to work on.
        device : str, optional
            As for `fidjax.audit`.
        memory : int or str, optional
            As for `fidjax.audit`.
        progress : bool, default False
            Show progress bars on stderr.
        worker_device : str, optional
            As for `fidjax.audit`.

        Returns
        -------
        DataFrame
            A row for each lead and then each flaw, with its id and its `key`. A flaw's `check` is "flaw". The `verdict`
            is "persists", "shrank", "gone", "now marked as missing" or "cannot tell", and the `summary` says why. The
            figures are named as in `leads`, and are of the new rows. `effect_before` is the audit's, and `share_left`
            is the part that remains.

        Examples
        --------
        >>> import fidjax
        >>> task = fidjax.datasets.baseline()
        >>> spoilt = task.X.assign(x2=task.X["x2"].mask(task.X["sex"] == "male"))
        >>> audit = fidjax.audit(spoilt, task.y, sensitive=["age", "sex"], checks=["recording"], method="marginal")
        >>> audit.recheck(task.X)[["key", "verdict"]].to_numpy().tolist()
        [['missing: x2: sex = male', 'gone']]
        """
        given = Given(
            X, y, model, sensitive, weights, groups, ignore, importances, background, threshold, offset, client
        )
        leads = [
            SavedLead(definition, self.leads.at[id, "feature"], cast(Rule, self.subgroup(id)))
            for id, definition in zip(self.leads.index, self._definitions, strict=False)
        ]
        live = next((run.prepared.request for run in self._runs), None)
        listed = Reported(self.leads, leads, self.flaws, self._flaws, list(self.candidates["feature"].unique()))
        entries = entries_of(known)
        with running(device, memory, progress, worker_device):
            verdicts = recheck(listed, self.info, live, given)
            return verdicts.assign(
                known=comments_on_verdicts(verdicts, [self.leads, self.flaws], entries, self.info["rows"])
            )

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
        self._check_harmless(path)
        shown = self._for_files()
        tables = shown.candidates, self._subgroups, self.info, shown.notes, shown._details, shown.leads
        others = self._marks, self._stability, self.group_metrics, self._definitions, self._flaws
        saved.write(path, saved.Contents(*tables, *others))

    def report(self, path: str | Path, ceiling: pd.DataFrame | None = None) -> None:
        """Write one HTML page, which needs no network.

        Parameters
        ----------
        path : path
            The file, which is written whole or not at all.
        ceiling : DataFrame, optional
            From `followup.ceiling`, for a section on what could still be hidden.

        Examples
        --------
        >>> import fidjax
        >>> audit = fidjax.search({"debt": [0.0, 0.1, 0.2, 3.0] * 100}, {"age": [20, 30, 40, 70] * 100}, sizes="auto")
        >>> audit.report("report.html")
        """
        from fidjax.report.page import render  # matplotlib is slow to import

        self._check_harmless(path)
        if ceiling is not None and not {"feature", "measure", "ceiling", "size", "rules"} <= set(ceiling):
            raise InputError("ceiling must be the table that followup.ceiling gives.")
        page = render(self._for_files(), ceiling)
        with replacing(path) as draft:
            draft.write_text(page, "utf-8")

    def to_csv(self, path: str | Path, table: str = "findings") -> None:
        """Write one of the tables for a spreadsheet. Text that it would run as a formula gets an apostrophe.

        Parameters
        ----------
        path : path
            The file, which is written whole or not at all.
        table : {"findings", "flaws", "leads", "group_metrics"}, default "findings"
            Which to write.

        Examples
        --------
        >>> import fidjax
        >>> audit = fidjax.search({"debt": [0.0, 0.1, 0.2, 3.0] * 100}, {"age": [20, 30, 40, 70] * 100}, sizes="auto")
        >>> audit.to_csv("findings.csv")
        """
        check_choice("table", table, ("findings", "flaws", "leads", "group_metrics"))
        self._check_harmless(path)
        write_csv(getattr(self._for_files(), table), path)

    def to_json(self) -> str:
        """Give the audit as JSON text.

        Returns
        -------
        str
            An object with the `flaws`, the `leads`, the `known` ones of both, a `summary`, the `findings`, the
            `group_metrics`, the `notes` and `info`. What cannot be estimated is null.

        Examples
        --------
        >>> import fidjax
        >>> audit = fidjax.search({"debt": [0.0, 0.1, 0.2, 3.0] * 100}, {"age": [20, 30, 40, 70] * 100}, sizes="auto")
        >>> json.loads(audit.to_json())["findings"][0]["subgroup"]
        'age > 40'
        """
        shown = self._for_files()
        content = {
            "flaws": saved.records(open_items(self.flaws).reset_index()),
            "leads": saved.records(open_items(shown.leads).reset_index()),
            "known": saved.records(known_items(self.flaws, shown.leads).reset_index()),
            "summary": overview.in_short(self.flaws, shown.leads, shown.candidates, self.info),
            "findings": saved.records(shown.findings.reset_index()),
            "group_metrics": saved.records(self.group_metrics),
            "notes": shown.notes,
            "info": self.info,
        }
        return json.dumps(content, indent=1, allow_nan=False, default=saved.plain)

    def to_known(self) -> str:
        """Give a file of known keys to start from, with an entry for each flaw and each lead.

        Returns
        -------
        str
            TOML text. Keep the entries that you have looked into, and give the file as `known`.

        Examples
        --------
        >>> import fidjax
        >>> audit = fidjax.audit({"debt": [1.0, None, 2.5, 4.0] * 100, "age": range(400)})
        >>> audit.to_known().splitlines()[-3:]
        ['["missing: debt: everyone"]', 'comment = "Not looked into yet."', 'extent = 0.25']
        """
        return starter([self.flaws, self._for_files().leads], self.info["rows"])

    def _check_harmless(self, path: str | Path) -> None:
        check_harmless([path], [one for run in self._runs for one in run.prepared.request.roles.paths])

    def __rich__(self) -> Group:
        return views.terminal(self._shown())

    def __repr__(self) -> str:
        return views.as_text(self.__rich__())

    def _repr_html_(self) -> str:
        from fidjax.report.page import first_picture  # matplotlib is slow to import

        return views.notebook(self._shown(), first_picture(self))

    def _path(self, id: object) -> pd.DataFrame:
        if not isinstance(id, int | np.integer):
            raise InputError("No solver found a mask, so it has no path. Give the id of a candidate.")
        audit, local_id = self._single(int(id))
        return path_of(audit.run, local_id)

    def _shown(self) -> views.AuditTables:
        return views.AuditTables(self.flaws, self.leads, self.findings, self.candidates, self.info, self.notes)


def load(path: str | Path) -> Audit:
    """Open what `Audit.save` wrote, in this or any earlier release.

    Parameters
    ----------
    path : path
        The saved audit.

    Returns
    -------
    Audit
        It gives the same tables, members, plots and report, but for figures that were rounded so as to give nobody
        away. `evaluate` and most follow-ups need the live audit.

    Examples
    --------
    >>> import fidjax
    >>> audit = fidjax.search({"debt": [0.0, 0.1, 0.2, 3.0] * 100}, {"age": [20, 30, 40, 70] * 100}, sizes="auto")
    >>> audit.save("audit.fidjax")
    >>> load("audit.fidjax").findings["subgroup"].tolist()
    ['age > 40']
    """
    contents = saved.read(path)
    beyond_candidates = (
        contents.leads,
        contents.marks,
        contents.stability,
        contents.group_metrics,
        contents.definitions,
        contents.flaws,
    )
    return Audit(
        contents.candidates,
        contents.subgroups,
        contents.info,
        contents.notes,
        contents.details,
        None,
        *beyond_candidates,
    )
