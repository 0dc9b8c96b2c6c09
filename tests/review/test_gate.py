"""Every kind of healthy and broken month, through the command."""

import numpy as np
import pytest

from benchmarks.faults import Table
from benchmarks.gate import exit_status
from benchmarks.months import BROKEN, HEALTHY, months_of
from tests.leads.tables import SENSITIVE, labels, margin, people

pytestmark = pytest.mark.slow


def months(kind):
    rng, tables = np.random.default_rng(0), [people(4000, seed) for seed in (0, 1)]
    plain = months_of(*(Table(X, labels(margin(X), seed), SENSITIVE) for seed, X in enumerate(tables)), rng)
    return (BROKEN | HEALTHY)[kind](plain, rng)


@pytest.mark.parametrize("kind", HEALTHY)
def test_a_healthy_month_passes(kind):
    status, printed = exit_status(months(kind))
    assert status == 0, printed
    assert ("The later table is smaller" in printed) == (kind == "a third of the rows")


@pytest.mark.parametrize("kind", BROKEN)
def test_a_broken_month_fails(kind):
    status, printed = exit_status(months(kind))
    assert status == 1, printed
    assert ("Could not check" in printed) == (kind in ("the same file", "too few rows"))
