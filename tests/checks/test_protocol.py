import numpy as np
import pytest

import fidjax
from fidjax import checks
from fidjax.checks.protocol import Portrait, RowValues
from fidjax.encoding.profiles import Profiles
from fidjax.inference.means import Moments, SubgroupMoments, mean_estimates
from fidjax.searches.choose import MeanColumns, search_means
from fidjax.searches.outcome import Label


def is_missing(rows):
    return rows.features["x1"].isna().to_numpy(float)


class Gaps:
    """A whole check: is x1 missing more often in a subgroup?"""

    labels, cell_bytes = (Label("x1", "signed"),), 64

    def tally(self, rows, index, cells):
        return np.bincount(index, rows.weights * is_missing(rows), cells)

    def baseline(self, cells, rows):
        return cells.sums.sum() / cells.counts.mass.sum()

    def describe(self, baseline):
        return Portrait(np.ones(1), [None], lambda rows, _: RowValues(None, *[is_missing(rows)] * 2), True, np.zeros(1))

    def search(self, training, options):
        sums = training.cells.sums[:, None] / training.space.mass.sum()
        return search_means(training.space, MeanColumns(self.labels, sums, np.zeros(1), np.ones(1)), options)

    def estimate(self, baseline, rows, tests):
        def moments(part):
            x, one = is_missing(part), np.ones(len(part))
            members = np.array([group.members(Profiles.of(part.sensitive, rows.kinds)) for group in tests.subgroups])
            terms = np.array(Moments(one, one, one, x, x, x, x, x, 0 * x))
            return SubgroupMoments(*(Moments(*(terms @ members.T**power)) for power in range(3)))

        return mean_estimates(rows.total(moments), 0, 0)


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
