"""Many rows, many features and many profiles. Each run is a process of its own, so that its peak is its own."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import fidjax
from benchmarks.common import Figures, in_process, in_release, main, timed

_FILE_ROWS = 500_000
_SEARCH = """
import json, fidjax; from benchmarks.common import timed
runs = [timed(lambda: len(fidjax.search({folder!r}, ["age", "sex", "race"]).findings)) for _ in range({runs})]
print(json.dumps({{"first_seconds": runs[0][1], "seconds": runs[-1][1], "findings": runs[0][0]}}))"""
_ONE_HOT = """
import fidjax, numpy as np, pandas as pd
rng, rows = np.random.default_rng(0), 100_000
X = pd.DataFrame({f"c{at}": pd.Categorical(rng.integers(0, 300, rows).astype(str)) for at in range(8)})
fidjax.audit(X, rng.random(rows) < 0.5, sensitive={"age": rng.integers(18, 80, rows)}, notion="grad", memory="50MB")"""
_BOOSTER = """
import json, fidjax, xgboost; from benchmarks.watching import watched
options = {{"sensitive": ["age", "sex", "race"], "model": xgboost.Booster(model_file={model!r}), "checks": ()}}
own_predictions = (xgboost.DMatrix, "__init__"), (xgboost.Booster, "predict")
with fidjax.runtime.using(fidjax.runtime.Runtime(**{runtime})):
    seconds, outside = watched(lambda: fidjax.audit({folder!r}, "y", **options), own_predictions)
print(json.dumps({{"seconds": seconds, "outside_seconds": outside}}))"""
_DEFAULT_AUDIT = """
import json, fidjax, xgboost; from benchmarks.common import timed
options = {{"sensitive": ["age", "sex", "race"], "model": xgboost.Booster(model_file={model!r})}}
print(json.dumps({{"seconds": timed(lambda: fidjax.audit({folder!r}, "y", **options))[1]}}))"""


def _write(folder: Path, rows: int, features: int, distinct: bool = False) -> None:
    """Noise, but for the first feature, which is higher in the planted group."""
    for number, start in enumerate(range(0, rows, _FILE_ROWS)):
        rng, one = np.random.default_rng(number), fidjax.datasets.planted(min(_FILE_ROWS, rows - start), number)
        values = rng.normal(size=(features, len(one.X)))
        values[0] += one.group.to_numpy()
        people = one.sensitive.assign(age=one.sensitive["age"] + distinct * rng.random(len(one.X)))
        table = pa.table({**people, **{f"f{at}": column for at, column in enumerate(values)}})
        pq.write_table(table, folder / f"part-{number}.parquet", row_group_size=125_000)


def _search(rows: int, features: int, distinct: bool = False, released: bool = False) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        _write(Path(folder), rows, features, distinct)
        files = sorted(Path(folder).iterdir())
        reading = min(timed(lambda: [pq.read_table(file).num_rows for file in files])[1] for _ in range(2))
        code = _SEARCH.format(folder=folder, runs=1 if distinct else 2)
        before = {f"released_{name}": value for name, value in in_release(code).items()} if released else {}
        return in_process(code) | {"pyarrow_seconds": reading} | before


def rows() -> Figures:
    small, large = _search(1_000_000, 50), _search(10_000_000, 50, released=True)
    return {
        **{f"10m_{name}": value for name, value in large.items()},
        "times_pyarrow": large["seconds"] / large["pyarrow_seconds"],
        "times_pyarrow_with_compiling": large["first_seconds"] / large["pyarrow_seconds"],
        "time_10m_over_1m": large["seconds"] / small["seconds"],
        "peak_10m_over_1m": large["peak_gb"] / small["peak_gb"],
    }


def features() -> Figures:
    few, many = _search(100_000, 100), _search(100_000, 1000, released=True)
    return {
        **{f"1000_{name}": value for name, value in many.items()},
        "time_1000_over_100": many["seconds"] / few["seconds"],
    }


def one_hot() -> Figures:
    """Gradients of the default model, for 8 columns of 300 levels each, on a budget of 50 MB."""
    before = {f"released_{name}": value for name, value in in_release(_ONE_HOT).items()}
    return in_process(_ONE_HOT) | before


def _booster_table(rows: int, seed: int) -> pd.DataFrame:
    rng, one = np.random.default_rng(seed), fidjax.datasets.planted(rows, seed)
    X = pd.DataFrame(rng.normal(size=(rows, 30)).astype(np.float32)).add_prefix("f")
    log_odds = X["f0"] * (1 + 2 * one.group) + X["f1"] * X["f2"] + np.sin(X.iloc[:, 3:]).sum(axis=1) / 4
    return pd.concat([one.sensitive, X], axis=1).assign(y=(log_odds + rng.logistic(size=rows) > 0).astype(int))


@contextmanager
def _booster_files() -> Iterator[tuple[Path, Path]]:
    """An empty folder for the rows, and the model's file."""
    import xgboost

    with tempfile.TemporaryDirectory() as temporary:
        folder, model = Path(temporary, "rows"), Path(temporary, "model.json")
        folder.mkdir()
        training = _booster_table(100_000, 1000)
        xgboost.XGBClassifier(max_depth=6).fit(training.filter(regex="^f"), training["y"]).save_model(model)
        yield folder, model


def _write_booster_rows(folder: Path, number: int) -> None:
    _booster_table(_FILE_ROWS, number).to_parquet(folder / f"{number}.parquet", row_group_size=125_000)


def booster() -> Figures:
    """What each further million rows adds to a streamed audit of XGBoost's 100 trees of depth 6.

    With one part at a time, no other part's kernel hides the host's work.
    """
    ways, runs = {"": (in_process, {}), "one_part_at_a_time_": (in_process, {"cores": 1})}, defaultdict(list)
    with _booster_files() as (folder, model):
        for number in range(6):
            _write_booster_rows(folder, number)
            for prefix, (process, runtime) in ways.items() if number in (1, 5) else ():
                runs[prefix].append(process(_BOOSTER.format(folder=str(folder), model=str(model), runtime=runtime)))
    figures = {}
    for prefix, (one, three) in runs.items():
        figures |= {f"{prefix}{name}": (three[name] - one[name]) / 2 for name in ("seconds", "outside_seconds")}
        figures |= {f"{prefix}1m_peak_gb": one["peak_gb"], f"{prefix}3m_peak_gb": three["peak_gb"]}
    return figures


def default_audit() -> Figures:
    """Of that booster on two million streamed rows, with flaws and leads. It includes compiling."""
    with _booster_files() as (folder, model):
        for number in range(4):
            _write_booster_rows(folder, number)
        code = _DEFAULT_AUDIT.format(folder=str(folder), model=str(model))
        theirs, ours = in_release(code), in_process(code)
    return ours | {f"released_{name}": value for name, value in theirs.items()}


def profiles() -> Figures:
    """A million training rows, no two with the same age."""
    return _search(1_250_000, 5, distinct=True, released=True)


if __name__ == "__main__":
    main("scale", {case.__name__: case for case in (rows, features, one_hot, booster, default_audit, profiles)})
