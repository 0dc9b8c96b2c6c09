"""Importances on disk: Parquet that records its rows, model and settings, so that a stale file shows."""

import base64
import json
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from jaxtyping import Bool

from fidjax.errors import InputError, listed, name_of
from fidjax.explainers.settings import Description, ExplainSettings
from fidjax.files import replacing
from fidjax.models.fitting import Recipe, needs_fitting
from fidjax.models.model import Model
from fidjax.pipeline.stamps import Flags, Stamp, Stamper
from fidjax.tables.checkpoints import ROUNDING
from fidjax.tables.frames import row_hashes
from fidjax.tables.parquet import ParquetSource
from fidjax.tables.parts import Parts
from fidjax.tables.rows import Rows, Split
from fidjax.tables.sources import FrameSource, Source
from fidjax.types import Estimator, Json, Name
from fidjax.upgrade import upgraded_importances

VERSION = 1
_AGAIN = "Run `fidjax explain` again."


class SplitRecord(TypedDict):
    """The rows that the model was not fitted on."""

    holdout: float
    seed: int
    mask: str | None
    """If the rows were named: a bit for each, compressed and in Base64."""
    groups: str | None
    """A hash of each row's group."""


class Record(TypedDict):
    """The file's metadata, as docs/format.md describes it."""

    version: int
    columns: dict[str, str]
    outputs: list[float]
    settings: dict[str, Json]
    default_model: bool
    sparse_levels: bool
    centred: bool
    merged: bool
    """Like the two before it, a field of the default model's `Recipe`."""
    split: SplitRecord | None
    """None for a model that was fitted elsewhere."""
    key: str | None
    """The column that became the split's groups because it was found to repeat."""


class LoadedRecord(Record):
    """With what `upgraded_importances` says of the file."""

    split_is_unknown: bool
    may_hash_names: bool


def _settings(settings: ExplainSettings) -> dict[str, Json]:
    background = None if settings.background is None else f"{int(row_hashes(settings.background).sum()):016x}"
    named = {"output": settings.output, "samples": settings.samples, "package": settings.package}
    return {"notion": name_of(settings.notion), **named, "background": background}


def _packed_mask(held: Flags) -> str:
    return base64.b64encode(zlib.compress(np.packbits(np.concatenate(held.pieces)).tobytes())).decode()


def unpacked_mask(text: str, rows: int) -> Bool[np.ndarray, "rows"]:
    return np.unpackbits(np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8), count=rows).astype(bool)


def _split_record(split: Split, stamp: Stamp) -> SplitRecord:
    mask = _packed_mask(stamp.held) if stamp.held else None
    return SplitRecord(holdout=split.holdout, seed=int(split.seed), mask=mask, groups=stamp.groups_hash)


def _checksum(descriptions: Iterable[str]) -> str:
    """Parquet's own checksums cover the values, but not what the file says of them."""
    return f"{zlib.crc32(''.join(descriptions).encode()):08x}"


def write_parts(
    path: Path,
    parts: Parts[Rows],
    names: list[Name],
    description: Description,
    model: Model,
    settings: ExplainSettings,
    estimator: Estimator | None,
    key: Name | None,
) -> None:
    """`estimator` is as the user gave it."""
    has_split = needs_fitting(estimator) or parts.roles.holdout is not None
    stamp = parts.total(Stamper.for_writing(parts.roles), "Explaining the parts")
    record = Record(
        version=VERSION,
        columns={name: hashes[0] for name, hashes in stamp.column_hashes.items()},
        outputs=stamp.outputs(model).tolist(),
        settings=_settings(settings),
        default_model=estimator is None,
        sparse_levels=Recipe().sparse_levels,
        centred=Recipe().centred,
        merged=Recipe().merged,
        split=_split_record(parts.split, stamp) if has_split else None,
        key=None if key is None else str(key),
    )
    metadata = {"fidjax": json.dumps(record), "PANDAS_ATTRS": json.dumps({"fidjax": description})}
    metadata["fidjax_checksum"] = _checksum(metadata.values())
    schema = pa.schema([(str(name), pa.float64()) for name in names], metadata)
    options = {"use_dictionary": False, "write_page_checksum": True}
    with replacing(path) as draft, pq.ParquetWriter(draft, schema, **options) as writer:
        for _, values in parts.map(lambda rows: np.array(rows.importances).T, ()):
            writer.write_table(pa.table(list(values), schema=schema))


def _stored(source: ParquetSource, key: bytes) -> Json:
    metadata, damaged = source.metadata, InputError(f"{source.name} is damaged. {_AGAIN}")
    try:
        texts = [metadata.get(entry, b"").decode() for entry in (b"fidjax", b"PANDAS_ATTRS")]
        stored = json.loads(metadata.get(key, b"{}"))
    except ValueError:
        raise damaged from None
    if (checksum := metadata.get(b"fidjax_checksum")) is not None:
        is_sound = checksum.decode("latin-1") == _checksum(texts) and source.files[0].names_agree()
        if not is_sound:
            raise damaged
    return stored


def description_of(source: Source) -> Description:
    """What `explain` said of these importances, if they came from it."""
    if isinstance(source, ParquetSource):
        return _stored(source, b"PANDAS_ATTRS").get("fidjax", {})
    return source.frame.attrs.get("fidjax", {}) if isinstance(source, FrameSource) else {}


def record_of(source: Source) -> LoadedRecord | None:
    if not isinstance(source, ParquetSource) or not (record := _stored(source, b"fidjax")):
        return None
    if record["version"] > VERSION:
        raise InputError(f"{source.name} was written by a newer fidjax. Upgrade to read it.")
    return upgraded_importances(record)


def check_fresh(name: str, record: Record, stamp: Stamp, model: Model | None, settings: ExplainSettings | None) -> None:
    """Refuse a file made from other rows, by another model, or with other settings than those given."""
    changed = [column for column, hashes in stamp.column_hashes.items() if record["columns"][column] not in hashes]
    if changed:
        raise InputError(f"{name} is stale: it was made from other rows ({listed(changed, 3)} changed). {_AGAIN}")
    for key, value in _settings(settings).items() if settings else ():
        if value and value != record["settings"][key]:
            raise InputError(
                f"{name} is stale: it was made with {key}={record['settings'][key]!r}, not {value!r}. {_AGAIN}"
            )
    if model is not None:
        then, now = np.array(record["outputs"]), stamp.outputs(model)
        if not np.allclose(then, now, rtol=1e-6, atol=ROUNDING * np.ptp(then)):
            raise InputError(
                f"{name} is stale: it explains another model, class or output. Give the same model, seed "
                f"and holdout as then. {_AGAIN}"
            )
