"""Many rows, many features and many profiles. Each run is a process of its own, so that its peak is its own."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import fidjax
from benchmarks.common import Figures, in_process, main, timed

_FILE_ROWS = 500_000
_SEARCH = """
import json, fidjax; from benchmarks.common import timed
runs = [timed(lambda: fidjax.search({folder!r}, ["age", "sex", "race"])) for _ in range({runs})]
print(json.dumps({{"first_seconds": runs[0][1], "seconds": runs[-1][1], "findings": len(runs[0][0].findings)}}))"""


def _write(folder: Path, rows: int, features: int, distinct: bool = False) -> None:
    """Noise, but for the first feature, which is higher in the planted group."""
    for number, start in enumerate(range(0, rows, _FILE_ROWS)):
        rng, one = np.random.default_rng(number), fidjax.datasets.planted(min(_FILE_ROWS, rows - start), number)
        values = rng.normal(size=(features, len(one.X)))
        values[0] += one.group.to_numpy()
        people = one.sensitive.assign(age=one.sensitive["age"] + distinct * rng.random(len(one.X)))
        table = pa.table({**people, **{f"f{at}": column for at, column in enumerate(values)}})
        pq.write_table(table, folder / f"part-{number}.parquet", row_group_size=125_000)


def _search(rows: int, features: int, distinct: bool = False) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        _write(Path(folder), rows, features, distinct)
        files = sorted(Path(folder).iterdir())
        reading = min(timed(lambda: [pq.read_table(file).num_rows for file in files])[1] for _ in range(2))
        return in_process(_SEARCH.format(folder=folder, runs=1 if distinct else 2)) | {"pyarrow_seconds": reading}


def rows() -> Figures:
    small, large = _search(1_000_000, 50), _search(10_000_000, 50)
    return {
        **{f"10m_{name}": value for name, value in large.items()},
        "times_pyarrow": large["seconds"] / large["pyarrow_seconds"],
        "times_pyarrow_with_compiling": large["first_seconds"] / large["pyarrow_seconds"],
        "time_10m_over_1m": large["seconds"] / small["seconds"],
        "peak_10m_over_1m": large["peak_gb"] / small["peak_gb"],
    }


def features() -> Figures:
    few, many = _search(100_000, 100), _search(100_000, 1000)
    return {
        "1000_seconds": many["seconds"],
        "1000_peak_gb": many["peak_gb"],
        "time_1000_over_100": many["seconds"] / few["seconds"],
    }


def profiles() -> Figures:
    """A million training rows, no two with the same age."""
    return _search(1_250_000, 5, distinct=True)


if __name__ == "__main__":
    main("scale", {case.__name__: case for case in (rows, features, profiles)})
