"""Real tables as they came, whose faults others have published: does the default audit name them?

The folder holds `faults.json`, and a CSV file for each table that it lists. The JSON has each table's
`target`, `sensitive`, `faults` and `ordinary`. A fault has a `kind`, `columns` and a `where` for `DataFrame.eval`,
or null; one with `needs` is skipped. An ordinary fact has a `column` and a `where`.
"""

import functools
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import fidjax
from benchmarks.common import Figures, data_folder, in_release, main

FIRST_FLAWS, FIRST_LEADS = 12, 8
NO_FAULT = "proxy", "direct", "copy", "leak"
"""Kinds that say how columns are related, and call no group's values wrong."""


def _folder() -> Path:
    if (folder := data_folder()) is None:
        raise SystemExit("Give --data: a folder with faults.json and its tables.")
    return Path(folder)


def _tables() -> dict[str, Figures]:
    return json.loads((_folder() / "faults.json").read_text())


def _released(path: Path, target: str, sensitive: list[str]) -> fidjax.Audit | None:
    """None where the release refuses the table."""
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder) / "audit.fidjax"
        call = f"fidjax.audit({str(path)!r}, {target!r}, sensitive={sensitive!r}).save({str(saved)!r})"
        in_release(f"import contextlib, fidjax\nwith contextlib.suppress(fidjax.InputError): {call}")
        return fidjax.load(saved) if saved.exists() else None


def _items(audit: fidjax.Audit) -> pd.DataFrame:
    """What a reader sees first, with the columns that each is about."""
    leads = audit.leads[:FIRST_LEADS]
    columns = [[audit.info["target"] if name is None else name] for name in leads["feature"]]
    return pd.concat([audit.flaws[:FIRST_FLAWS], leads.assign(columns=columns)])


def _overlap(one: np.ndarray, other: np.ndarray) -> float:
    return (one & other).sum() / (one | other).sum()


def _matches(audit: fidjax.Audit, table: pd.DataFrame, columns: list[str], where: str | None) -> pd.DataFrame:
    items = _items(audit)
    items = items.loc[[id for id, own in items["columns"].items() if set(own) & set(columns)]]
    if where is None:
        return items
    inside = table.eval(where).to_numpy(bool)
    return items.loc[[id for id in items.index if _overlap(audit.members(id, table) > 0.5, inside) >= 0.5]]


def _is_called_a_fault(item: pd.Series) -> bool:
    """An item that gives an innocent reading too leaves it open."""
    return item["kind"] not in NO_FAULT and not any(word in item["summary"] for word in ("Either", "merely follows"))


def faults(is_release: bool) -> Figures:
    found, missed, ordinary, told = 0, [], [], {}
    for name, case in _tables().items():
        path, target, sensitive = _folder() / f"{name}.csv", case["target"], case["sensitive"]
        audit = _released(path, target, sensitive) if is_release else fidjax.audit(path, target, sensitive=sensitive)
        table = fidjax.read_table(path)
        for fault in (fault for fault in case["faults"] if "needs" not in fault):
            if audit and fault["kind"] in list(_matches(audit, table, fault["columns"], fault["where"])["kind"]):
                found += 1
            else:
                missed.append(f"{name}: {fault['kind']} {fault['columns'][0]}")
        for fact in case["ordinary"] if audit else ():
            if any(
                _is_called_a_fault(one) for _, one in _matches(audit, table, [fact["column"]], fact["where"]).iterrows()
            ):
                ordinary.append(f"{name}: {fact['column']}")
        told[name] = list(_items(audit)["summary"]) if audit else []
    counts = {"faults": found + len(missed), "found": found, "ordinary facts called faults": ", ".join(ordinary)}
    return counts | {"missed": "; ".join(missed), "told": told}


if __name__ == "__main__":
    main("published", {"today": functools.partial(faults, False), "release": functools.partial(faults, True)})
