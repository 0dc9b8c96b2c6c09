"""The paper's five tasks, prepared as it describes. Each loader downloads, or reads `folder`."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from fidjax.datasets import sources
from fidjax.datasets.synthetic import baseline, faulty, planted
from fidjax.datasets.task import Task
from fidjax.errors import InputError, check_choice

Folder = str | Path | None

_OCCUPATIONS = {
    440: "management", 750: "business", 960: "finance", 1240: "computing", 1560: "engineering",
    1980: "science", 2060: "community service", 2180: "legal", 2555: "education", 2920: "entertainment",
    3550: "medical", 3649: "health support", 3960: "protective", 4160: "food", 4255: "cleaning",
    4655: "personal care", 4965: "sales", 5940: "office", 6130: "farming", 6765: "construction",
    6950: "extraction", 7640: "repair", 8990: "production", 9760: "transport", 9830: "military",
    np.inf: "unemployed",
}  # fmt: skip
_CENSUS_LEVELS = {
    "SEX": ["male", "female"],
    "MAR": ["married", "widowed", "divorced", "separated", "never married"],
    "RAC1P": [
        "White", "Black", "American Indian", "Alaska Native", "American Indian or Alaska Native (other)",
        "Asian", "Pacific Islander", "other", "two or more",
    ],
}  # fmt: skip
_CENSUS_COLUMNS = ["AGEP", "COW", "SCHL", "MAR", "OCCP", "WKHP", "SEX", "RAC1P"]
_CENSUS_ROWS = 50_008


def _numeric(table: pd.DataFrame) -> pd.DataFrame:
    """One column for a two-valued text attribute, and one for each level of any other."""
    parts = []
    for _, column in table.items():
        if not pd.api.types.is_numeric_dtype(column):
            column = pd.get_dummies(column, prefix=column.name, dtype=int, drop_first=column.nunique() == 2)
        parts.append(column)
    return pd.concat(parts, axis=1)


def _compas(name: str, target: str, folder: Folder) -> Task:
    table = sources.read("compas", folder)
    keep = table["days_b_screening_arrest"].between(-30, 30) & (table["is_recid"] != -1)
    table = table[keep & (table["c_charge_degree"] != "O") & table["score_text"].notna()].reset_index(drop=True)
    counts = ["juv_fel_count", "juv_misd_count", "juv_other_count", "priors_count"]
    charges = pd.get_dummies(table["c_charge_desc"], prefix="charge", dtype=int)
    X = _numeric(table[["age", *counts, "sex", "c_charge_degree", "race"]]).join(charges.loc[:, charges.sum() >= 10])
    credit = "Angwin, Larson, Mattu and Kirchner (ProPublica, 2016)"
    return Task(name, X, table[target], table[["age", "sex", "race"]], credit)


def compas_r(folder: Folder = None) -> Task:
    """Load ProPublica's COMPAS table, with who was charged again within two years as the target.

    Parameters
    ----------
    folder : path, optional
        A folder with the publisher's file. By default, it is downloaded once, and cached.

    Returns
    -------
    Task

    Examples
    --------
    >>> task = compas_r("data")  # doctest: +SKIP
    """
    return _compas("compas-r", "two_year_recid", folder)


def compas_d(folder: Folder = None) -> Task:
    """Load ProPublica's COMPAS table, with the decile risk score as a regression's target.

    Parameters
    ----------
    folder : path, optional
        A folder with the publisher's file. By default, it is downloaded once, and cached.

    Returns
    -------
    Task

    Examples
    --------
    >>> task = compas_d("data")  # doctest: +SKIP
    """
    task = _compas("compas-d", "decile_score", folder)
    return Task(task.name, task.X, task.y.astype(float), task.sensitive, task.credit)


def student(folder: Folder = None) -> Task:
    """Load final grades in mathematics at two Portuguese schools. The paper holds out half of these rows.

    Parameters
    ----------
    folder : path, optional
        A folder with the publisher's file. By default, it is downloaded once, and cached.

    Returns
    -------
    Task

    Examples
    --------
    >>> task = student("data")  # doctest: +SKIP
    """
    table = sources.read("student", folder, sep=";")
    X = _numeric(table.drop(columns=["reason", "G1", "G2", "G3"]))
    sensitive = table[["sex", "Pstatus", "address", "Dalc", "Walc", "health"]]
    return Task("student", X, table["G3"].astype(float), sensitive, "Cortez and Silva (2008), CC BY 4.0", 0.5)


def bank(folder: Folder = None) -> Task:
    """Load who took a term deposit after a bank's marketing call.

    Parameters
    ----------
    folder : path, optional
        A folder with the publisher's file. By default, it is downloaded once, and cached.

    Returns
    -------
    Task

    Examples
    --------
    >>> task = bank("data")  # doctest: +SKIP
    """
    table = sources.read("bank", folder, sep=";")
    table = table[~table.isin(["unknown"]).any(axis=1)].reset_index(drop=True)
    older = table["age"] >= 25
    text = table.drop(columns="y").assign(age=older.astype(int))
    sensitive = table[["age", "marital"]].assign(age=np.where(older, "25 or older", "under 25"))
    y = (table["y"] == "yes").astype(int)
    return Task("bank", pd.get_dummies(text, dtype=int), y, sensitive, "Moro, Cortez and Rita (2014), CC BY 4.0")


def _census(folder: Folder) -> pd.DataFrame:
    """ACSIncome for Michigan in 2018: an export of the folktables package, or the Census Bureau's file."""
    if folder is not None and (export := Path(folder) / "acsincome_MI_2018.csv").is_file():
        return pd.read_csv(export)
    table = sources.read("census", folder, usecols=[*_CENSUS_COLUMNS, "PINCP", "PWGTP"])
    table = table.query("AGEP > 16 and PINCP > 100 and WKHP > 0 and PWGTP >= 1").reset_index(drop=True)
    if folder is None and len(table) != _CENSUS_ROWS:
        raise InputError(
            f"The Census Bureau's file gives {len(table):,} rows, not {_CENSUS_ROWS:,}. "
            "Name a folder that holds acsincome_MI_2018.csv or psam_p26.csv."
        )
    return table.assign(PINCP=table["PINCP"] > 50_000)


def folktables(folder: Folder = None) -> Task:
    """Load who earns more than $50,000 in Michigan, from the American Community Survey of 2018.

    Parameters
    ----------
    folder : path, optional
        A folder with the publisher's file. By default, it is downloaded once, and cached.

    Returns
    -------
    Task

    Examples
    --------
    >>> task = folktables("data")  # doctest: +SKIP
    """
    census = _census(folder)
    table = census[_CENSUS_COLUMNS].astype(int)
    for column, levels in _CENSUS_LEVELS.items():
        table[column] = np.array(levels)[table[column] - 1]
    table["OCCP"] = np.array(list(_OCCUPATIONS.values()))[np.searchsorted(list(_OCCUPATIONS), table["OCCP"])]
    table["COW"] = table["COW"].astype(str)
    credit = "US Census Bureau ACS PUMS; Ding, Hardt, Miller and Schmidt (2021)"
    sensitive = table[["AGEP", "SEX", "MAR", "RAC1P"]]
    return Task("folktables", _numeric(table), census["PINCP"].astype(int), sensitive, credit)


_LOADERS: dict[str, Callable[[Folder], Task]] = {
    "planted": lambda _: planted(),
    "baseline": lambda _: baseline(),
    "student": student,
    "compas-r": compas_r,
    "compas-d": compas_d,
    "bank": bank,
    "folktables": folktables,
}
NAMES = tuple(_LOADERS)
"""The paper's data sets."""
_LOADERS["faulty"] = lambda _: faulty()


def load(name: str, folder: Folder = None) -> Task:
    """Load a task by its name.

    Parameters
    ----------
    name : str
        One of `NAMES`, or "faulty".
    folder : path, optional
        A folder with the publisher's file. By default, it is downloaded once, and cached.

    Returns
    -------
    Task

    Examples
    --------
    >>> load("planted").sensitive.columns.tolist()
    ['age', 'sex', 'race']
    """
    check_choice("data set", name, list(_LOADERS))
    return _LOADERS[name](folder)
