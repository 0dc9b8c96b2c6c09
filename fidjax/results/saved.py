"""The saved format: a zip archive of JSON and Parquet, described in docs/format.md."""

import io
import json
import zipfile
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fidjax.checks.leads import Definition
from fidjax.encoding.subgroups import Subgroup, from_plain, to_plain
from fidjax.errors import InputError
from fidjax.files import replacing
from fidjax.pipeline.details import Details
from fidjax.pipeline.flaws import FoundFlaw
from fidjax.pipeline.group_metrics import tidy_group_metrics
from fidjax.pipeline.leads.backing import Mark
from fidjax.pipeline.leads.details import LeadDetails
from fidjax.pipeline.summary import Info
from fidjax.results.flaws import flaw_from_plain, flaw_to_plain
from fidjax.results.leads import tidy_leads
from fidjax.results.table import tidy
from fidjax.types import Json
from fidjax.upgrade import upgraded_audit

FORMAT = "fidjax-audit"
VERSION = 3
_NOT_NUMBERS = "metric", "attribute", "level", "inside", "column"


class Contents(NamedTuple):
    candidates: pd.DataFrame
    subgroups: list[Subgroup | None]
    """The candidates', and then the leads'."""
    info: Info
    notes: list[str]
    details: dict[int, Details | LeadDetails]
    leads: pd.DataFrame
    marks: dict[int, Mark]
    stability: dict[int, float]
    group_metrics: pd.DataFrame
    definitions: list[Definition]
    """The leads'."""
    flaws: list[FoundFlaw]


def plain(value: object) -> Json:
    """For what JSON has no type for."""
    return value.item() if isinstance(value, np.generic) else str(value)


def records(table: pd.DataFrame) -> list[dict[str, Json]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")


def _table_to_plain(table: pd.DataFrame) -> dict[str, Json]:
    table = table.reset_index() if table.index.name else table
    return {"columns": list(table.columns), "rows": [list(row.values()) for row in records(table)]}


def _table_from_plain(content: dict[str, Json]) -> pd.DataFrame:
    table = pd.DataFrame(content["rows"], columns=content["columns"] or None)
    table = table.astype({name: float for name in table if name not in _NOT_NUMBERS})
    return table.set_index("metric") if "metric" in table else table


def _details_to_plain(details: Details | LeadDetails) -> dict[str, Json]:
    return {name: part if isinstance(part, str) else _table_to_plain(part) for name, part in details._asdict().items()}


def _details_from_plain(parts: dict[str, Json], is_lead: bool) -> Details | LeadDetails:
    tables = {name: part if isinstance(part, str) else _table_from_plain(part) for name, part in parts.items()}
    return LeadDetails(**tables) if is_lead else Details(**tables)


def _marks_to_plain(marks: dict[int, Mark]) -> dict[str, Json]:
    return dict(zip(map(str, marks), records(pd.DataFrame(list(marks.values()))), strict=True))


def write(path: str | Path, contents: Contents) -> None:
    codes, features = pd.factorize(contents.candidates["feature"])
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "info": contents.info,
        "notes": contents.notes,
        "features": list(features),
        "subgroups": [to_plain(subgroup) for subgroup in contents.subgroups],
        "details": {str(id): _details_to_plain(details) for id, details in contents.details.items()},
        "stability": {str(id): share for id, share in contents.stability.items()},
        "group_metrics": _table_to_plain(contents.group_metrics),
        "flaws": list(map(flaw_to_plain, contents.flaws)),
        "leads": records(contents.leads),
        "marks": _marks_to_plain(contents.marks),
        "definitions": [definition._asdict() for definition in contents.definitions],
    }
    table = pa.Table.from_pandas(contents.candidates.assign(feature=codes), preserve_index=False)
    pq.write_table(table.replace_schema_metadata(), buffer := io.BytesIO())
    with replacing(path) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("audit.json", json.dumps(manifest, allow_nan=False, default=plain))
        archive.writestr("candidates.parquet", buffer.getvalue())


def read(path: str | Path) -> Contents:
    if not Path(path).is_file():
        raise InputError(f"{path} is not a file. Name a saved audit, such as audit.fidjax.")
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = json.loads(archive.read("audit.json"))
            if manifest["format"] != FORMAT:
                raise ValueError("it has another format")
            if manifest["version"] > VERSION:
                raise InputError(
                    f"{path} has format version {manifest['version']}, which is newer than this fidjax. Upgrade it."
                )
            table = pq.read_table(pa.BufferReader(archive.read("candidates.parquet"))).to_pandas()
        manifest = upgraded_audit(manifest)
        table["feature"] = pd.Series([manifest["features"][code] for code in table["feature"]], dtype=object)
        subgroups = [from_plain(subgroup) for subgroup in manifest["subgroups"]]
        if len(subgroups) != len(table) + len(manifest["leads"]):
            raise ValueError("its parts disagree")
        definitions = [Definition(**fields) for fields in manifest["definitions"]]
        kinds = {at: definition.question.fault for at, definition in enumerate(definitions)}
        leads = tidy_leads([{"kind": kinds.get(at)} | lead for at, lead in enumerate(manifest["leads"])], subgroups)
        details = {
            int(id): _details_from_plain(plain, int(id) in leads.index) for id, plain in manifest["details"].items()
        }
        marks = {int(id): Mark(**mark) for id, mark in manifest["marks"].items()}
        stability = {int(id): share for id, share in manifest["stability"].items()}
        groups = manifest["group_metrics"]
        by_group = tidy_group_metrics(pd.DataFrame(groups["rows"], columns=groups["columns"]))
        info, notes, flaws = manifest["info"], manifest["notes"], list(map(flaw_from_plain, manifest["flaws"]))
        return Contents(
            tidy(table), subgroups, info, notes, details, leads, marks, stability, by_group, definitions, flaws
        )
    except InputError:
        raise
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        EOFError,
        RuntimeError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise InputError(
            f"{path} is damaged, or is not a saved audit ({error}). Restore it, or audit again."
        ) from error
