"""Every pass over a lazy Dask table must see one split."""

import dask.dataframe as dd
import numpy as np
import pytest

import fidjax
from tests.helpers import noting, same_audit
from tests.trust.test_groups import NAMES, QUICK, visits


def merged():
    table = visits().rename_axis("id").reset_index()
    left, right = (dd.from_pandas(table[["id", *names]], 4) for names in (["a", "b"], NAMES))
    return left.merge(right, on="id", broadcast=False)


@noting("no fixed row order")
def test_a_merged_table_is_computed_once():
    audit = fidjax.search(merged(), NAMES, **QUICK)
    parts = audit.run.tallied.parts
    first, second = (set(parts.gather(lambda rows: rows.held_out()).importances["id"]) for _ in range(2))
    assert first == second
    assert "no fixed row order" in audit.notes[0]


def test_two_halves_of_a_merged_table_cannot_be_matched_until_it_is_persisted():
    table = merged()
    with pytest.raises(fidjax.InputError, match=r"cannot be matched.*persist"):
        fidjax.search(table[["a", "b"]], table[NAMES], **QUICK)
    table = table.persist()
    whole = table.compute().reset_index(drop=True)
    same_audit(*(fidjax.search(own[["a", "b"]], own[NAMES], **QUICK) for own in (table, whole)))


def test_a_table_that_changes_between_passes_is_refused():
    def shuffled(piece):
        return piece.sample(frac=1, random_state=np.random.default_rng())

    table = dd.from_pandas(visits(), 2)
    with pytest.raises(fidjax.InputError, match=r"another order.*persist"):
        fidjax.search(table.map_partitions(shuffled, meta=table._meta), NAMES, **QUICK)


@noting("coefficient of their own")
def test_groups_that_span_partitions_give_the_same_audit():
    table, options = visits(), {"sensitive": NAMES, "groups": "who", "checks": ["recording"]}
    table["b"] = table["b"].mask(table["age"] > 55)
    spread, whole = (
        fidjax.audit(own, "y", ignore=NAMES, notion="linear", sizes="auto", **options)
        for own in (dd.from_pandas(table, 3), table)
    )
    same_audit(spread, whole, 1e-5)
    assert len(spread.run.leads.confirmed) == len(whole.run.leads.confirmed) > 0
    assert spread.flaws["key"].tolist() == ["missing: b: high age"]
