"""What could still be hidden: a disparity that no rule of a stated class exceeds.

It is the largest disparity that is seen, plus the largest that noise could take away. Random signs on the rows'
residuals give that noise, and each draw of them is one more column for the exhaustive rule search (Cherian and Candès,
2023).

Each column's draws are divided by their mean, so that one 95% quantile serves all columns. The attributes are cut into
bins so coarse that at most 200,000 rules remain, and the result says which.
"""

from collections.abc import Iterator
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import sparse

from fidjax.api.audit_result import Audit
from fidjax.checks.leads.context import RowCache
from fidjax.encoding.profiles import Profiles
from fidjax.engine.climb import SLOTS
from fidjax.engine.objective import Amounts, Band
from fidjax.errors import InputError
from fidjax.inference.estimates import LEVEL, MIN_ROWS
from fidjax.notices import note, step
from fidjax.numerals import counted, rough_percent
from fidjax.pipeline.run import Run
from fidjax.pipeline.sampling import lead_share
from fidjax.searches.outcome import Label
from fidjax.searches.problems import Problems, Space
from fidjax.searches.rules import screening_plan, search_rules
from fidjax.tables.rows import Gathered, Rows, uniforms

_DRAWS, _MOST_RULES, _MOST_LEVELS = 200, 200_000, 8
_BINS = 128, 64, 32, 24, 16, 12, 8, 6, 4


class _RuleClass(NamedTuple):
    """Bins so coarse that every rule on them can be scored."""

    cells: Profiles
    cell: Int[np.ndarray, "rows"]
    depth: int
    words: str


def _coarse(space: Space, count: int) -> tuple[Profiles, list[str]]:
    """The bins' numbers stand in for the values. The words tell the attributes that lose detail."""
    columns, levels, told = {}, {}, []
    for name, bins in space.bins.items():
        thin = bins.thinned(space.share, count if bins.edges is not None else min(count, _MOST_LEVELS))[0]
        if thin.edges is None:
            columns[name], levels[name] = thin.codes, tuple(map(str, range(thin.count)))
            told += [] if thin.whole else [f"the {len(thin.levels)} commonest levels of {name} and the rest"]
        else:
            columns[name] = np.where(thin.codes > len(thin.edges), np.nan, thin.codes)
            told += [] if thin.whole else [f"{len(thin.edges) + 1} bins of {name}"]
    return Profiles(columns, levels), told


def _rule_class(profiles: Profiles, weights: Float[np.ndarray, "rows"], depth: int) -> _RuleClass:
    distinct, index = profiles.distinct()
    space = Space(distinct, np.bincount(index, weights))
    for conditions in range(min(depth, len(space.bins)), 0, -1):
        for count in _BINS:
            coarse, told = _coarse(space, count)
            cells, cell = coarse.distinct()
            binned = Space(cells, np.bincount(cell, space.mass)).binned
            if screening_plan(binned.bins, binned.share, conditions, _MOST_RULES)[1]:
                words = f"up to {counted(conditions, 'condition')}" + (f", on {' and '.join(told)}" if told else "")
                return _RuleClass(cells, cell[index], conditions, words)
    raise AssertionError("one condition on a few bins always fits")


def _columns(run: Run, rows: Rows) -> Iterator[tuple[Label, Float[np.ndarray, "rows"], Float[np.ndarray, "rows"]]]:
    """Each one's scores and information."""
    if run.sample:
        for name, statistic in RowCache(run.sample.context, rows).statistics.items():
            yield Label(name, "mean"), statistic.score, statistic.information
    if run.tallied.check.labels and not run.tallied.display.is_mean:
        raise InputError("A ceiling is for means, and LIN-FID's disparity is none. Audit with another notion.")
    part = run.tallied.encoder(rows)
    for at, label in enumerate(run.tallied.check.labels):
        yield label, np.asarray(run.tallied.display.pictured(part, np.array([at])).quantity)[0], np.ones(len(rows))


def _rows(run: Run) -> Rows:
    """All that the model has not seen, or a sample of those."""
    parts = run.measured_rows(all_rows=not run.prepared.has_seen_rows)
    share = lead_share(len(run.prepared.parts.roles.feature_names), run.prepared.parts.count)
    if share < 1:
        note(f"The ceiling rests on a sample of {rough_percent(share)} of the rows. More would lower it.")
    seed = run.options.seed
    return parts.total(lambda part: Gathered((part.rows.where(uniforms(part.rows.keys, seed, 9) < share),))).joined()


def _largest(
    rules: _RuleClass,
    person: Int[np.ndarray, "rows"],
    signs: Float[np.ndarray, "people 1+draws"],
    score: Float[np.ndarray, "rows"],
    information: Float[np.ndarray, "rows"],
    size: float,
) -> Float[np.ndarray, "1+draws"]:
    """The largest |disparity| of any rule, for each column of signs. Score and information are weighted."""
    if len(np.unique(person[information > 0])) * size < MIN_ROWS:
        return np.full(signs.shape[1], np.nan)
    mass, residuals = np.bincount(rules.cell, information), score - information * score.sum() / information.sum()
    totals = (sparse.csr_array((residuals, (rules.cell, person)), (len(mass), len(signs))) @ signs).T / mass.sum()
    space = Space(rules.cells, mass)
    columns = Amounts(np.ascontiguousarray(totals - totals.sum(1, keepdims=True) * space.share))
    problems = Problems.grid(space, columns, Band(np.array([size]), np.ones(1), np.zeros(1, bool)))
    return search_rules(problems, rules.depth, _MOST_RULES).climb.values.reshape(-1, 2).max(1).clip(0)


def ceiling(audit: Audit, size: float = 0.05, depth: int = SLOTS) -> pd.DataFrame:
    """Give, for each feature or statistic, a disparity that no rule of some size exceeds, with 95% confidence.

    That confidence holds for all rules and all rows of the result together. So "nothing was found" becomes "nothing
    larger than this can be hiding". It rests on the rows that the model has not seen, and allows for `groups`.

    Parameters
    ----------
    audit : Audit
        An audit, a search or a scan that still has its rows.
    size : float, default 0.05
        The least share of the weight that a rule has. For a statistic, it is a share of its information.
    depth : {1, 2, 3}, default 3
        The most conditions of a rule. With many attributes, the class has fewer.

    Returns
    -------
    DataFrame
        For each `feature` and `measure`: the `largest` difference from everyone's mean that any rule shows, which is
        partly noise; the `ceiling`; and the `size` and the `rules` that it covers. NaN where there are too few rows.
        `Audit.report` can show it.

    Examples
    --------
    >>> import fidjax
    >>> age, noise = np.arange(4000) % 50 + 20, np.random.default_rng(0).normal(size=4000)
    >>> table = ceiling(fidjax.scan({"error": noise}, {"age": age}), size=0.2)
    >>> table["rules"].item(), bool(table["ceiling"].item() < 0.2)
    ('up to 1 condition', True)
    """
    if not (isinstance(size, Real) and 0 < size < 1) or depth not in range(1, SLOTS + 1):
        raise InputError(f"size must lie between 0 and 1, and depth be 1, 2 or 3, not {size!r} and {depth!r}.")
    run = audit.run
    if not (run.tallied.check.labels or run.prepared.request.statistics):
        run.check_has_importances()
    with run.resumed(), step("Seeking the ceiling"):
        rows = _rows(run)
        rules = _rule_class(Profiles.of(rows.sensitive, run.prepared.kinds), rows.weights, depth)
        people, person = np.unique(rows.keys, return_inverse=True)
        signs = np.random.default_rng([run.options.seed, 9]).choice([-1.0, 1.0], (len(people), 1 + _DRAWS))
        signs[:, 0] = 1
        largest = {
            label: _largest(rules, person, signs, rows.weights * score, rows.weights * information, size)
            for label, score, information in _columns(run, rows)
        }
    seen, noise = np.split(np.array(list(largest.values())), [1], 1)
    # Each column's noise is measured in its own mean, so that one quantile serves all.
    scale = noise.mean(1, keepdims=True)
    factor = np.quantile(np.nan_to_num(noise / np.where(scale > 0, scale, 1)).max(0), LEVEL, method="higher")
    figures = {"largest": seen[:, 0], "ceiling": (seen + factor * scale)[:, 0], "size": size, "rules": rules.words}
    return pd.DataFrame(list(largest), dtype=object).assign(**figures)
