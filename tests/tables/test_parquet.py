"""Parquet files and folders, Delta tables, and the files of Stata and SAS."""

import json
import os
import struct
import zlib

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from deltalake import DeltaTable, write_deltalake

import fidjax
from fidjax.tables.memory import as_frame
from fidjax.tables.opening import open_source
from fidjax.tables.sources import whole
from tests.helpers import noting

ROWS = 200
QUICK = {"method": "marginal", "sizes": "auto", "measure": "signed", "checks": ()}
LEVEL = np.arange(ROWS) % 4
TABLE = pd.DataFrame({"row": np.arange(ROWS), "x": np.random.default_rng(0).normal(size=ROWS)})


def by_row(path, **reading):
    return fidjax.read_table(path, **reading).sort_values("row", ignore_index=True)


@pytest.mark.parametrize(
    "keys",
    [
        ["01", "1", "02134", "7"],
        [0.0, 0.5, 1.0, 1.5],
        [2021, 2022, 2023, 2024],
        [True, False] * 2,
        ["a b/c", "é", "x=y", "NA"],
    ],
)
def test_partition_keys_keep_their_values(keys, tmp_path):
    table = TABLE.assign(key=np.array(keys)[LEVEL].tolist())
    table.to_parquet(tmp_path / "t", partition_cols=["key"], index=False)
    pd.testing.assert_frame_equal(by_row(tmp_path / "t"), table)


def test_declared_codes_in_partition_keys(tmp_path):
    table = TABLE.assign(key=np.array(["01", "02"])[LEVEL % 2].tolist())
    table.to_parquet(tmp_path / "t", partition_cols=["key"], index=False)
    pd.testing.assert_frame_equal(by_row(tmp_path / "t", text=["key"]), table)


def test_a_partition_behind_a_link(tmp_path):
    for place, rows in (("t/year=2023", TABLE[:50]), ("archive/year=2024", TABLE[50:])):
        (tmp_path / place).mkdir(parents=True)
        rows.to_parquet(tmp_path / place / "0.parquet", index=False)
    (tmp_path / "t/year=2024").symlink_to(tmp_path / "archive/year=2024")
    assert fidjax.read_table(tmp_path / "t")["year"].value_counts().to_dict() == {2024: 150, 2023: 50}
    os.rename(tmp_path / "archive", tmp_path / "unmounted")
    with pytest.raises(fidjax.InputError, match="year=2024 is a link to something that does not exist"):
        fidjax.read_table(tmp_path / "t")


def test_files_that_differ_in_how_they_hold_text(tmp_path):
    texts = pa.array(["a", "b"])
    for number, column in enumerate([texts.dictionary_encode(), texts, texts.cast(pa.large_string()), texts[:0]]):
        pq.write_table(pa.table({"g": column}), tmp_path / f"part-{number}.parquet")
    for side_file in ("_SUCCESS", ".part-0.parquet.crc"):
        (tmp_path / side_file).touch()
    assert fidjax.read_table(tmp_path)["g"].tolist() == ["a", "b"] * 3


def test_ordered_categories_and_long_codes_survive(tmp_path):
    grade = pd.Categorical.from_codes(np.sort(LEVEL)[::-1], ["low", "mid", "high", "top"], ordered=True)
    table = pd.DataFrame({"grade": grade, "code": pd.array([None, *(2**60 + LEVEL[1:])], "Int64")})
    table.to_parquet(tmp_path / "t.parquet", row_group_size=30)
    pd.testing.assert_frame_equal(fidjax.read_table(tmp_path / "t.parquet"), table)


@noting("No candidate could be tested")
@pytest.mark.parametrize("people", [pd.Index(np.arange(ROWS) ** 2, name="person"), pd.RangeIndex(ROWS)])
def test_stored_indexes_must_agree(people, tmp_path):
    importances, attributes = TABLE[["x"]].set_axis(people), pd.DataFrame({"level": LEVEL}, people)
    importances.to_parquet(tmp_path / "i.parquet")
    attributes.to_parquet(tmp_path / "same.parquet")
    attributes[::-1].to_parquet(tmp_path / "other.parquet")
    expected = fidjax.search(importances, attributes, **QUICK).candidates
    found = fidjax.search(tmp_path / "i.parquet", tmp_path / "same.parquet", **QUICK).candidates
    pd.testing.assert_frame_equal(found, expected)
    for other in (tmp_path / "other.parquet", attributes[::-1], pq.read_table(tmp_path / "other.parquet")):
        with pytest.raises(fidjax.InputError, match="do not line up"):
            fidjax.search(tmp_path / "i.parquet", other, **QUICK)


@noting("No candidate could be tested")
def test_a_file_that_changes_after_its_audit(tmp_path):
    TABLE.to_parquet(path := tmp_path / "t.parquet")
    audit, source = fidjax.search(path, ["row"], **QUICK), open_source(path, "the table")
    expected = audit.evaluate(LEVEL == 0)
    TABLE[::-1].to_parquet(path)
    pd.testing.assert_frame_equal(audit.evaluate(LEVEL == 0), expected)
    with pytest.raises(fidjax.InputError, match="changed or gone"):
        whole(source)  # as for a table too large to be kept


def test_a_delta_table_has_its_current_rows(tmp_path):
    table = pa.table(TABLE.assign(part=np.array(["a b", "c%d"])[LEVEL % 2].tolist()))
    write_deltalake(tmp_path, table, partition_by=["part"])
    write_deltalake(tmp_path, table[:100], mode="overwrite", partition_by=["part"])
    write_deltalake(tmp_path, table[150:], mode="append", partition_by=["part"])
    DeltaTable(tmp_path).delete("row < 10")
    expected = table.to_pandas().query("10 <= row < 100 or row >= 150").reset_index(drop=True)
    pd.testing.assert_frame_equal(by_row(tmp_path), expected)

    log = sorted((tmp_path / "_delta_log").glob("*.json"))
    needs = {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": ["novel"], "writerFeatures": ["novel"]}
    log[-1].with_stem(f"{len(log):020}").write_text(json.dumps({"protocol": needs}))
    with pytest.raises(fidjax.InputError, match="novel"):
        fidjax.read_table(tmp_path)


SURVEY = pd.DataFrame(
    {
        "age": [31.0, 99, 27, 0],
        "sex": [1.0, 2, np.nan, 1],
        "town": ["Ulm", "", "Bonn", "Ulm"],
        "pay": [0.5, 2, 3, np.nan],
    }
)


def test_stata_files_with_their_labels(tmp_path):
    labels = {"sex": {1: "male", 2: "female"}, "age": {99: "refused"}}
    pyreadstat.write_dta(SURVEY, str(tmp_path / "s.dta"), variable_value_labels=labels)
    with pytest.warns(fidjax.FidjaxWarning, match="age: 99 = refused"):
        table = fidjax.read_table(tmp_path / "s.dta", missing=["99"])
    assert table.astype(object).where(table.notna(), None).to_dict("list") == {
        "age": [31, None, 27, 0],
        "sex": ["male", "female", None, "male"],
        "town": ["Ulm", None, "Bonn", "Ulm"],
        "pay": [0.5, 2, 3, None],
    }


def test_sas_transport_files(tmp_path):
    pyreadstat.write_xport(
        survey := pd.concat([SURVEY] * 5, ignore_index=True), str(tmp_path / "s.XPT"), file_format_version=5
    )
    pd.testing.assert_frame_equal(fidjax.read_table(tmp_path / "s.XPT"), survey.replace("", np.nan), check_dtype=False)


@pytest.mark.parametrize("suffix", ["dta", "xpt", "sas7bdat", "parquet"])
def test_a_damaged_file_is_named(suffix, tmp_path):
    (path := tmp_path / f"s.{suffix}").write_bytes(bytes(range(256)) * 9)
    with pytest.raises(fidjax.InputError, match=f"Could not read .*s.{suffix}"):
        fidjax.read_table(path)


def test_a_delta_table_may_gain_columns_and_name_its_folders_freely(tmp_path):
    rows = pa.table({"row": [0, 1], "region": ["n", "s"], "count": [3, 4]})
    write_deltalake(tmp_path, rows, partition_by=["region"])
    later = pa.table({"row": [2], "region": ["n"], "count": [5], "added": [7]})
    write_deltalake(tmp_path, later, mode="append", schema_mode="merge", partition_by=["region"])
    (tmp_path / "region=n").rename(tmp_path / "Ab")
    for log in (tmp_path / "_delta_log").glob("*.json"):
        log.write_text(log.read_text().replace("region=n/", "Ab/"))
    expected = DeltaTable(tmp_path).to_pandas().sort_values("row", ignore_index=True)
    pd.testing.assert_frame_equal(by_row(tmp_path), expected, check_like=True)


def test_sparks_far_dates_keep_their_year(tmp_path):
    days = pa.array(np.array(["2024-05-01", "9999-12-31", "0001-01-01"], "datetime64[us]"))
    pq.write_table(
        pa.table({"to": days}), tmp_path / "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False
    )
    assert fidjax.read_table(tmp_path / "t.parquet")["to"].dt.year.tolist() == [2024, 9999, 1]


def test_a_partition_may_begin_with_an_underscore(tmp_path):
    pq.write_to_dataset(pa.table({"row": [0, 1, 2], "_day": [1, 2, 2]}), tmp_path, ["_day"])
    (tmp_path / "_temporary").mkdir()
    pq.write_table(pa.table({"row": [9]}), tmp_path / "_temporary" / "part.parquet")
    assert by_row(tmp_path).to_dict("list") == {"row": [0, 1, 2], "_day": [1, 2, 2]}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_missing_number_matches_however_it_is_stored(suffix, tmp_path):
    table = pd.DataFrame(
        {"whole": [-999, 3], "float": [-999.0, 1.5], "single": np.float32([99.9, 2]), "text": ["-999", "a"]}
    )
    table["level"] = pd.Categorical(["-999", "a"])
    getattr(table, f"to_{suffix}")(tmp_path / f"t.{suffix}", index=False)
    read = fidjax.read_table(tmp_path / f"t.{suffix}", missing=["-999", "99.90"])
    assert read.iloc[0].isna().all()
    assert read.iloc[1].tolist() == [3, 1.5, 2, "a", "a"]


def test_polars_widest_integers_are_numbers_or_codes():
    import polars

    table = polars.DataFrame({"small": [1, None], "long": [2**100, 2]}, dict.fromkeys(["small", "long"], polars.Int128))
    frame = as_frame(table, "X")
    np.testing.assert_array_equal(frame["small"], [1, np.nan])
    assert frame["long"].tolist() == [str(2**100), "2"]


def test_a_delta_table_is_refused_only_if_its_files_are_not_its_rows(tmp_path):
    rows = pa.table({"row": [0, 1, 2]})
    write_deltalake(tmp_path / "mapped", rows, configuration={"delta.columnMapping.mode": "name"})
    with pytest.raises(fidjax.InputError, match="other names for its columns"):
        fidjax.read_table(tmp_path / "mapped")
    write_deltalake(tmp_path / "marked", rows, configuration={"delta.enableDeletionVectors": "true"})
    assert len(fidjax.read_table(tmp_path / "marked")) == 3
    (log,) = (tmp_path / "marked" / "_delta_log").glob("*.json")
    actions = [json.loads(line) for line in log.read_text().splitlines()]
    # A roaring bitmap that holds row 1, in the file format of the protocol.
    bitmap = struct.pack("<IQIIIHHIH", 1681511377, 1, 0, 12346, 1, 0, 0, 16, 1)
    stored = b"\x01" + struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    (place := tmp_path / "marked" / "deleted.bin").write_bytes(stored)
    vector = {"storageType": "p", "pathOrInlineDv": place.as_uri(), "offset": 1, "sizeInBytes": 34, "cardinality": 1}
    next(action["add"] for action in actions if "add" in action)["deletionVector"] = vector
    log.write_text("\n".join(map(json.dumps, actions)))
    with pytest.raises(fidjax.InputError, match="has deletion vectors"):
        fidjax.read_table(tmp_path / "marked")
