"""The Parquet files of a folder, and the columns that folders named `key=value` give."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.dataset as ds

from fidjax.errors import InputError, listed
from fidjax.files import is_hidden
from fidjax.tables import arrow, delta
from fidjax.tables.cells import CellPatterns, Format, Holds, merged_spellings


class Folder(NamedTuple):
    files: list[Path]
    """In natural order, so that part-2 comes before part-10."""
    keys: dict[str, pa.Array]
    """By its name, a key's value for each file."""
    schema: pa.Schema | None = None
    """Of the other columns, if the folder declares them."""


def _natural(path: str) -> list[int | str]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path)]


def _typed(texts: pa.Array, is_code: bool) -> pa.Array:
    """A folder's name has lost its type. Keys are numbers only if none of them is lost that way."""
    (seen := CellPatterns(is_code)).add(texts)
    counts, cells = seen.counts, len(texts) - texts.null_count
    if counts["truth"] == cells:
        return Format(Holds.TRUTH)(texts)
    if counts["."] < cells or seen.is_dressed or seen.overflows or (is_code and not seen.is_spelt_as_numbers):
        return texts
    form = Format(Holds.WHOLE if counts["whole"] == cells else Holds.POINT)
    return texts if merged_spellings(set(texts.drop_null().to_pylist()), form) else form(texts)


def _check_whole(path: Path, files: list[Path]) -> None:
    """Arrow passes over a link that leads nowhere, such as one to an archive that is not mounted."""
    for folder in {path, *(parent for file in files for parent in file.parents if parent.is_relative_to(path))}:
        for entry in (entry for entry in folder.iterdir() if not is_hidden(entry.name) and not entry.exists()):
            raise InputError(f"{entry} is a link to something that does not exist. Restore it, or remove the link.")
    if (path / ".hoodie").is_dir():
        raise InputError(f"{path} is a Hudi table, whose folder also holds its old rows. Export it to Parquet.")
    if not files:
        raise InputError(f"The folder {path} holds no Parquet file.")


def _delta_folder(path: Path) -> Folder:
    snapshot = delta.snapshot_of(path)
    files = sorted(snapshot.partitions, key=lambda file: _natural(str(file)))
    if lost := [str(file) for file in files if not file.exists()]:
        raise InputError(f"The Delta table {path} lacks its files {listed(lost, 2)}. Restore them.")
    if not files:
        raise InputError(f"The Delta table {path} has no rows.")
    values = {key: [snapshot.partitions[file].get(key.name) for file in files] for key in snapshot.keys}
    keys = {
        key.name: arrow.cast(pa.array(column, key.type), arrow.plain_type(key.type)) for key, column in values.items()
    }
    return Folder(files, keys, snapshot.columns)


def list_folder(path: Path, codes: Collection[str]) -> Folder:
    if (path / delta.LOG).is_dir():
        return _delta_folder(path)
    found = map(Path, sorted(ds.dataset(path, pa.schema([]), "parquet", ignore_prefixes=["."]).files, key=_natural))
    files = [file for file in found if not any(map(is_hidden, file.relative_to(path).parts))]
    _check_whole(path, files)
    places = [file.relative_to(path) for file in files]
    names = dict.fromkeys(part.partition("=")[0] for place in places for part in place.parts[:-1] if "=" in part)
    hive = ds.HivePartitioning(pa.schema([(unquote(name), pa.large_string()) for name in names]))
    keys = [ds.get_partition_keys(hive.parse(f"/{place.as_posix()}")) for place in places]
    texts = {name: pa.array([by_name.get(name) for by_name in keys], pa.large_string()) for name in hive.schema.names}
    return Folder(files, {name: _typed(column, name in codes) for name, column in texts.items()})
