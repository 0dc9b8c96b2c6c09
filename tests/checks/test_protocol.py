import numpy as np
import pytest

import fidjax
from fidjax import checks
from fidjax.checks.protocol import ColumnDisplay
from fidjax.encoding.memberships import Subgroups
from fidjax.engine.chunks import Statistic
from fidjax.engine.pictures import Pictured
from fidjax.engine.sums import plain_scores
from fidjax.inference.means import mean_estimates
from fidjax.inference.measure import measure
from fidjax.searches.choose import MeanColumns, search_means
from fidjax.searches.outcome import Label


def is_missing(part):
    return part.rows.features["x1"].isna().to_numpy(float)


def pictured(part, columns):
    values = np.tile(is_missing(part), (len(columns), 1))
    return Pictured(np.nan * values, values, values, np.ones_like(values))


class Gaps:
    """A whole check: is x1 missing more often in a subgroup?"""

    labels, cell_bytes = (Label("x1", "signed"),), 64

    def sum_cells(self, part, weights):
        return np.bincount(part.table.cell, weights * is_missing(part), len(part.profiles))

    def sum_all(self, part, weights):
        return None

    def baseline(self, cells, totals, subject):
        return cells.sums.sum() / cells.counts.mass.sum()

    def describe(self, training):
        return ColumnDisplay(np.ones(1), [None], pictured, True, np.zeros(1))

    def search(self, training, options):
        sums = training.cells.sums[:, None] / training.space.mass.sum()
        return search_means(training.space, MeanColumns(self.labels, sums, np.zeros(1), np.ones(1)), options)

    def estimate(self, baseline, held_out, tests):
        subgroups = Subgroups(tests.subgroups)
        sums = held_out.total(lambda part: measure(part, Statistic(plain_scores, is_missing(part)[None]), subgroups))
        return mean_estimates(sums.take(slice(None), 0), 0, 0, 0)


def test_the_pipeline_confirms_and_words_a_new_check(planted, noisy, held, monkeypatch):
    monkeypatch.setitem(checks.CHECKS, "importances", lambda *_: Gaps())
    older, chance = planted.X["age"] > 55, np.random.default_rng(0).random(4000)
    X = planted.X.assign(x1=planted.X["x1"].mask(chance < 0.05 + 0.5 * older))
    audit = fidjax.search(noisy, ["age", "sex"], features=X, holdout=held, method="marginal", chunk_rows=1500)
    top = audit.findings.iloc[0]
    inside = audit.members(top.name, X) > 0
    assert (inside != older).mean() < 0.01
    assert audit.describe(top.name).startswith("x1 is higher where")
    assert top["in_subgroup"] == pytest.approx(X["x1"].isna()[held & inside].mean())
