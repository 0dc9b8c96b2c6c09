"""A file of importances knows which rows its model was fitted on. No search may confirm on those."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fidjax.errors import InputError
from fidjax.notices import note
from fidjax.pipeline.request import Request
from fidjax.pipeline.stamps import Stamp
from fidjax.pipeline.stored import LoadedRecord, record_of, unpacked_mask
from fidjax.tables.rows import Role, Split, held_rows
from fidjax.tables.sources import FrameSource


def _with_share(request: Request, name: str, stored: Split) -> Request:
    requested = request.split
    if request.roles.holdout is None and requested.seed == stored.seed and requested.holdout <= stored.holdout:
        return request
    note(
        f"The split is that of {name} (holdout={stored.holdout:g}, seed={stored.seed}), since its model was fitted on "
        "the other rows."
    )
    return replace(
        request,
        roles=replace(request.roles, holdout=None),
        split=replace(requested, holdout=stored.holdout, seed=stored.seed),
    )


def _with_mask(request: Request, name: str, held: np.ndarray) -> Request:
    if holdout := request.roles.holdout:
        asked = held_rows(next(holdout.source.chunks(len(held), holdout.columns)).iloc[:, 0])
        if not (asked & ~held).any():
            return request
    note(f"The held-out rows are those that {name} was written with, since its model may have seen the others.")
    role = Role(FrameSource(pd.DataFrame({"holdout": held}), "holdout"), ["holdout"])
    return replace(request, roles=replace(request.roles, holdout=role))


def with_stored_key(request: Request, record: LoadedRecord | None) -> Request:
    """The key that the file's own run found, and split by."""
    table = request.roles.table
    if record is None or table is None or request.roles.groups:
        return request
    key = next((name for name in table.empty.columns if str(name) == record["key"]), None)
    return request if key is None else request.with_key(key, table)


def with_stored_split(request: Request) -> Request:
    """With the file's split, unless the request's own holds out only rows that the file's did."""
    if (given := request.roles.importances) is None:
        return request
    name, record = given.source.name, record_of(given.source)
    # An audit fits the default model again, which shows another split. A search cannot.
    if record and record["split_is_unknown"] and request.settings is None:
        note(f"{name} does not record its split. Give the seed and the holdout that it was written with.")
    if record is None or (stored := record["split"]) is None:
        return request
    if stored["mask"] is not None:
        return _with_mask(request, name, unpacked_mask(stored["mask"], given.source.count))
    if not stored["holdout"]:
        raise InputError(
            f"The model of {name} was fitted on all rows, so none can confirm a subgroup. Write the file again with a "
            "holdout."
        )
    return _with_share(request, name, Split(stored["holdout"], stored["seed"]))


def check_stored_groups(request: Request, record: LoadedRecord, stamp: Stamp) -> None:
    """The groups are not in the file, and must be given again."""
    if (stored := record["split"]) is None or (given := request.roles.importances) is None:
        return
    if stored["groups"] and not request.roles.groups:
        raise InputError(f"{given.source.name} was written with groups. Give the same groups (--groups).")
    if stored["mask"] is None and stamp.groups_hash != stored["groups"]:
        raise InputError(
            f"{given.source.name} was not written with these groups, so its model was fitted on rows of the held-out "
            "ones. Write it again with them."
        )
