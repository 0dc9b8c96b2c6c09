"""The candidates of several audits, beside those of the released fidjax.

Exact searches must agree within rounding. Local searches may end elsewhere, so their summed held-out FID is compared.
"""

import functools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import fidjax
from benchmarks.common import RELEASE, RESULTS, Figures, in_process, in_release, main, task

EXACT, LOCAL = ("game", "marginal", "rule"), ("threshold", "best")
_FIGURES = ["train_size", "train_fid", "train_bound", "size", "fid", "ci_low", "ci_high", "fid_values", "spread"]


def _compas(folder: Path, streamed: bool = False, **options: Any) -> Callable[..., fidjax.Audit]:
    one, rng = task("compas-r"), np.random.default_rng(0)
    table = one.X.loc[:, one.X.std() > 0.15].assign(y=one.y)
    columns = {"weights": rng.lognormal(0, 0.7, len(table)), "groups": rng.integers(0, 2500, len(table))}
    table = table.assign(**{name: values for name, values in columns.items() if name in options})
    table.to_parquet(path := folder / "table.parquet", row_group_size=1500)
    source = {"X": path, "chunk_rows": 1000} if streamed else {"X": table}
    return functools.partial(fidjax.audit, y="y", sensitive=one.sensitive, **source, **options)


def _folktables(_: Path) -> Callable[..., fidjax.Audit]:
    one = task("folktables")
    return functools.partial(fidjax.audit, one.X, one.y, sensitive=one.sensitive)


AUDITS: dict[str, Callable[[Path], Callable[..., fidjax.Audit]]] = {
    **{
        notion: functools.partial(_compas, notion=notion) for notion in ("shap", "lime", "grad", "integrated", "linear")
    },
    "streamed": functools.partial(_compas, streamed=True),
    "weights": functools.partial(_compas, weights="weights"),
    "groups": functools.partial(_compas, streamed=True, weights="weights", groups="groups"),
    "use": functools.partial(_compas, part="use"),
    "folktables": _folktables,
}


def record(name: str, path: str) -> None:
    """In the new process."""
    with tempfile.TemporaryDirectory() as folder:
        audit = AUDITS[name](Path(folder))
        methods = ("best",) if name == "linear" else (*EXACT, *LOCAL)
        tables = [audit(method=method, checks=()).candidates.assign(asked=method) for method in methods]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pd.concat(tables).to_parquet(path)


def _largest_difference(ours: pd.DataFrame, theirs: pd.DataFrame) -> float:
    """As a share of the figure's largest value. Infinite if only one side has a figure."""
    ours, theirs = ours[_FIGURES], theirs[_FIGURES]
    return float(((ours - theirs).abs() / theirs.abs().max()).mask(ours.isna() != theirs.isna(), np.inf).max().max())


def _summed(candidates: pd.DataFrame, figure: str) -> float:
    return float((candidates["direction"] * candidates[figure]).sum())


def compared(name: str) -> Figures:
    paths = [RESULTS / "cache" / f"candidates-{name}-{version}.parquet" for version in ("now", RELEASE)]
    code = f"from benchmarks.agreement import record; record({name!r}, {{!r}})"
    in_process(code.format(str(paths[0])))
    if not paths[1].exists():
        in_release(code.format(str(paths[1])))
    figures: Figures = {}
    ours, theirs = (dict(list(pd.read_parquet(path).groupby("asked"))) for path in paths)
    for method, own in ours.items():
        released = theirs[method]
        is_exact = method in EXACT and not released["method"].str.contains("beam").any()
        if is_exact:
            figures[f"{method}_other_subgroups"] = int(
                (own["subgroup"].fillna("") != released["subgroup"].fillna("")).sum()
            )
            figures[f"{method}_largest_difference"] = _largest_difference(own, released)
        else:
            for figure in ("fid", "train_fid"):
                figures[f"{method}_summed_{figure}_over_released"] = _summed(own, figure) / _summed(released, figure)
    return figures


if __name__ == "__main__":
    main("agreement", {name: functools.partial(compared, name) for name in AUDITS})
