"""Stata and SAS files, which pandas reads."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from fidjax.errors import blaming, listed
from fidjax.notices import note
from fidjax.tables.markers import without_markers_in
from fidjax.tables.reading import Reading

SUFFIXES = ".dta", ".sas7bdat", ".xpt"
_TRANSPORT_ZERO = 16.0**-65
"""What pandas makes of a 0 in a transport file."""


def _stata(path: Path) -> pd.DataFrame:
    """A column gets its value labels if every value has one. An age with a label for 99 alone stays a number."""
    table, partly_labelled = pd.read_stata(path, convert_categoricals=False), []
    with pd.read_stata(path, iterator=True) as reader:
        labels = reader.value_labels()
        label_sets = dict(zip(table.columns, reader._lbllist, strict=True))  # pandas tells it in no other way
    for name, value_labels in (
        (name, labels[label_set]) for name, label_set in label_sets.items() if label_set in labels
    ):
        codes = np.unique(table[name].dropna())
        if set(codes) <= set(value_labels):
            table[name] = pd.Categorical(
                table[name].map(value_labels), list(dict.fromkeys(value_labels[code] for code in codes))
            )
        elif some := [f"{code:g} = {value_labels[code]}" for code in codes if code in value_labels]:
            partly_labelled.append(f"{name}: {some[0]}")
    if partly_labelled:
        note(
            f"Columns with a label for only some values were read as numbers ({listed(partly_labelled, 3)}). "
            "--missing makes such a code a gap."
        )
    return table


def read_survey(path: Path, reading: Reading) -> pd.DataFrame:
    """An empty text is a gap, in both programs."""
    suffix, encoding = path.suffix.lower(), reading.encoding
    with blaming(f"Could not read {path}", "Export it again, or as CSV."), warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.PerformanceWarning)
        if suffix == ".dta":
            table = _stata(path)
        elif suffix == ".xpt":
            table = pd.read_sas(path, format="xport", encoding=encoding or "cp1252").replace(_TRANSPORT_ZERO, 0.0)
        else:
            table = pd.read_sas(path, format="sas7bdat", encoding=encoding or "infer")
    return without_markers_in(table, replace(reading, missing=["", *reading.missing]))
