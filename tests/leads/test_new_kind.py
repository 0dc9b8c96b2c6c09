"""A new kind of fault is one file: this one. docs/architecture.md points here."""

import numpy as np

import fidjax
from fidjax import plots
from fidjax.checks import leads
from fidjax.checks.leads.marks import Recording, is_far_more_often, shares
from fidjax.checks.leads.question import Verdict, Wording, lookup
from tests.helpers import noting
from tests.leads.tables import older_women, people, recording


class WrongSign(Recording):
    kind, fault, measure, precision = "wrong sign", "impossible", "share negative", 9

    @classmethod
    def propose(cls, sample):
        return [cls(name) for name, bins in sample.context.bins.items() if (bins.values < 0).any()]

    def formula(self, rows):
        bins = rows.context.bins[self.feature]
        return lookup(rows.codes(self.feature), bins.by_place(bins.values < 0), bins.by_place(np.ones(len(bins))))

    def accept(self, group):
        return Verdict(self) if is_far_more_often(group.contrast) else None

    def describe(self, evidence, context):
        return Wording(f"{self.name} is negative in {shares(evidence.main)}", "Check its sign.")


@noting("Neither has a target", "No candidate could be tested")
def test_it_is_found_pictured_saved_rechecked_and_compared(monkeypatch, tmp_path):
    monkeypatch.setattr(leads, "QUESTIONS", [*leads.QUESTIONS, WrongSign])
    clean = people()
    X = clean.assign(score=clean["score"].mask(older_women(clean) & (clean.index % 2 == 0), -clean["score"]))
    (found := recording(X)).save(tmp_path / "audit.fidjax")
    saved = fidjax.load(tmp_path / "audit.fidjax")
    (id,) = saved.leads.index
    assert saved.leads.loc[id, ["key", "kind"]].tolist() == ["recording: score: high age and sex = f", "impossible"]
    assert "score is negative in" in saved.describe(id)
    assert plots.evidence(saved, id).patches
    assert [saved.recheck(table).at[id, "verdict"] for table in (X, clean)] == ["persists", "gone"]
    assert "share negative" in set(fidjax.compare(recording(people(seed=1)), found).changes["measure"])
