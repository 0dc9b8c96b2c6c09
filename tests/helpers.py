import itertools
import math
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).resolve().parents[1]


def shapley(value, width):
    """Exact Shapley values of `value(set of features)`, by every coalition."""
    worth = {s: value(s) for k in range(width + 1) for s in map(frozenset, itertools.combinations(range(width), k))}
    return np.array(
        [
            sum((worth[s | {j}] - worth[s]) / (width * math.comb(width - 1, len(s))) for s in worth if j not in s)
            for j in range(width)
        ]
    )


def interventional(predict, row, background):
    def value(known):
        mixed = background.copy()
        for at in known:
            mixed.iloc[:, at] = row.iloc[at]
        return np.mean(predict(mixed))

    return shapley(value, len(row))


def select(text, table):
    """The rows that a printed subgroup names, read from the text alone."""
    if ", or " in text:
        return np.logical_or.reduce([select(rule, table) for rule in text.split(", or ")])
    text = re.sub(r" \(missing .* counts as 0\)$", "", text)
    if not re.search(r"[·\[]| [+−] | < -?[\d.e-]+$", text):
        return np.logical_and.reduce([_condition(part, table) for part in text.split(" and ")])
    terms, side, cut = re.fullmatch(r"(.*) ([<>]) (\S+)", text).groups()
    score = 0
    for sign, factor, name in re.findall(r"([+−]) (?:(\S+)·)?(\[[^]]*]|\w+)", f"+ {terms}"):
        values = _condition(name[1:-1], table) if name[0] == "[" else table[name].fillna(0).to_numpy()
        score = score + (1 if sign == "+" else -1) * float(factor or 1) * values
    return score > float(cut) if side == ">" else score < float(cut)


def _condition(text, table):
    if found := re.fullmatch(r"(\w+) is (not )?missing", text):
        return table[found[1]].isna().to_numpy() != bool(found[2])
    if found := re.fullmatch(r"(?:(\S+) < )?(\w+) ([≤>]) (\S+)", text):
        values = table[found[2]].to_numpy()
        inside = values <= float(found[4]) if found[3] == "≤" else values > float(found[4])
        return inside & (values > float(found[1] or "-inf"))
    name, relation, levels = re.fullmatch(r"(\w+) (=|≠|in|not in) \{?(.*?)}?", text).groups()
    labels = table[name].map(lambda v: "(missing)" if pd.isna(v) else str(v).removesuffix(".0"))
    return labels.isin(levels.split(", ")).to_numpy() != (relation in ("≠", "not in"))


def same_audit(a, b, tolerance=1e-7):
    pd.testing.assert_frame_equal(a.candidates, b.candidates, rtol=tolerance, atol=tolerance)
    if a.info.get("checks") == b.info.get("checks"):
        pd.testing.assert_frame_equal(a.leads, b.leads, rtol=tolerance, atol=tolerance)


def python(code, **environment):
    """The code's output, from a new process. None takes a variable out of its environment."""
    variables = {name: value for name, value in (os.environ | environment).items() if value is not None}
    done = subprocess.run([sys.executable, "-c", code], env=variables, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextmanager
def compilations():
    """A list with an entry for each compilation in the block."""
    seen = []

    def listen(event, *_, **details):
        if event.endswith("backend_compile_duration"):
            seen.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


ODD_NAMES = {
    "x2": '=<img src=x onerror="window.ran=1"> $\\oops$ [red]',
    "age": "年齢" + "_very_long" * 12,
    "race": "_العرق\x07",
}


def noting(*phrases):
    """A mark for tests whose notes are beside their point. A note without any of these phrases still fails them."""
    return pytest.mark.filterwarnings(*(f"ignore:.*{re.escape(phrase)}:fidjax.FidjaxWarning" for phrase in phrases))
