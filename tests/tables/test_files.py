import bz2
import gzip
import lzma
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fidjax

CLEAN = pd.DataFrame(
    {
        "âge": [31, 45, 27, 52],
        "city": ["Köln", "None", "NA", "St. Paul, MN"],
        "pay": [1234.5, np.nan, -0.25, 7.0],
        "class": [">50K", "<=50K", ">50K", None],
    }
)
TEXT = CLEAN.to_csv(index=False, lineterminator="\n")
HEADER, BODY = TEXT.split("\n", 1)
VARIANTS = {
    "plain": TEXT.encode(),
    "tabs": CLEAN.to_csv(index=False, sep="\t").encode(),
    "semicolons and decimal commas": CLEAN.to_csv(index=False, sep=";", decimal=",").encode(),
    "excel's hint": b"sep=;\n" + CLEAN.to_csv(index=False, sep=";").encode(),
    "bom": TEXT.encode("utf-8-sig"),
    "windows": TEXT.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": TEXT.encode("utf-16"),
    "utf-16 without a bom": TEXT.encode("utf-16-be"),
    "spaces": TEXT.replace(",", ", ").replace(",  MN", ", MN").encode(),
    "titles": f"Payroll\nExported today,,,\n\n{TEXT}".encode(),
    "empty rows": f"{HEADER}\n\n,,,\n{BODY}\n \n,,,\n".encode(),
    "a repeated header": TEXT.replace("\n27", f"\n{HEADER}\n27").encode(),
    "question marks": CLEAN.to_csv(index=False, na_rep="?").encode(),
    "n/a": CLEAN.to_csv(index=False, na_rep="N/A").encode(),
    "na in numbers": TEXT.replace("None,,", "None,NA,").encode(),
    "thousands and currency": TEXT.replace("1234.5", '"$1,234.50"').encode(),
    "trailing delimiters": TEXT.replace("\n", ",\n").encode(),
    "gzip": gzip.compress(TEXT.encode()),
    "bzip2": bz2.compress(TEXT.encode()),
    "xz": lzma.compress(TEXT.encode()),
    "zstd": pa.compress(TEXT.encode(), "zstd", asbytes=True),
}


def read(tmp_path, content, **reading):
    (tmp_path / "table.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return fidjax.read_table(tmp_path / "table.csv", **reading)


@pytest.mark.parametrize("name", VARIANTS)
def test_a_messy_file_reads_as_the_clean_one(name, tmp_path):
    pd.testing.assert_frame_equal(read(tmp_path, VARIANTS[name]), CLEAN)


def test_workbooks_archives_and_parquet(tmp_path):
    with pd.ExcelWriter(tmp_path / "table.xlsx") as book:
        pd.DataFrame(["About"]).to_excel(book, sheet_name="cover", index=False, header=False)
        CLEAN.to_excel(book, sheet_name="data", index=False, startrow=2, startcol=1)
    with zipfile.ZipFile(tmp_path / "table.zip", "w") as archive:
        archive.writestr("table.csv", TEXT)
    CLEAN.set_axis([9, 7, 5, 3]).to_parquet(tmp_path / "table.parquet")
    for suffix in ("xlsx", "zip", "parquet"):
        pd.testing.assert_frame_equal(fidjax.read_table(tmp_path / f"table.{suffix}"), CLEAN)
    with pytest.raises(fidjax.InputError, match="'cover', 'data'"):
        fidjax.read_table(tmp_path / "table.xlsx", sheet="pay")


def test_repeated_names_are_told_apart(tmp_path):
    with pytest.warns(fidjax.FidjaxWarning, match="'a.2'"):
        assert list(read(tmp_path, "a,a,a.1\n1,2,3\n4,5,6\n")) == ["a", "a.2", "a.1"]


def test_a_stray_cell_never_turns_numbers_into_categories_unsaid(tmp_path):
    text = "a,b\n" + "".join(f"{at},x\n" for at in range(50)) + "unknown,x\n"
    with pytest.raises(fidjax.InputError, match=r"'a' holds numbers.*'unknown'.*--missing"):
        read(tmp_path, text)
    assert read(tmp_path, text, missing=["unknown"])["a"].isna().sum() == 1
    assert read(tmp_path, text, text=["a"])["a"].iloc[-1] == "unknown"
    with pytest.warns(fidjax.FidjaxWarning, match="read as categories"):
        read(tmp_path, "kids,b\n" + "0,x\n1,x\n2,x\n3+,x\n" * 5)


def test_an_ambiguous_comma_is_asked_about(tmp_path):
    text = "a;b\n1,234;x\n5,678;y\n"
    with pytest.raises(fidjax.InputError, match="--decimal"):
        read(tmp_path, text)
    assert [read(tmp_path, text, decimal=mark)["a"][0] for mark in ",."] == [1.234, 1234]
    assert read(tmp_path, "a;b\n1.234;0,5\n5.678;1,25\n")["a"][0] == 1234


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no rows"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "3 cells under 2"),
        ("1.5,x\n2.5,y\n3.5,z\n", "column names"),
        (bytes(range(256)) * 9, "not text"),
        ('{"a": 1}\n{"a": 2}\n', "not a delimited"),
        (gzip.compress(TEXT.encode())[:-12], "Could not read"),
        ("a,b\n1,x\n2," + "y" * 120_000 + "\n", "over 100,000"),
        ("a,b\n1,x\n2," + "y" * 900_000 + "\n", "over 100,000"),
        ('a,b\n1,x\n2,"y\n3,z\n4,w\n', "quote"),
        (",".join(f"c{at}" for at in range(20_001)) + "\n" + "1," * 20_000 + "1\n", "limit is 20,000"),
    ],
    ids=range(11),
)
def test_what_cannot_be_read_is_named(content, message, tmp_path):
    with pytest.raises(fidjax.InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("seed", range(5))
def test_random_tables_survive_a_round_trip(seed, tmp_path):
    rng = np.random.default_rng(seed)
    words = ["a;b", 'say "hi"', "two\nlines", "東京", "x,y", "=1+1"]
    table = pd.DataFrame(
        {
            "x": rng.normal(size=30) * 10.0 ** rng.integers(-9, 9, 30),
            "t": rng.choice(words, 30),
            "f": rng.random(30) < 0.5,
        }
    )
    separator, decimal = [(",", "."), (";", ","), ("\t", "."), ("|", "."), ("\t", ",")][seed]
    pd.testing.assert_frame_equal(read(tmp_path, table.to_csv(index=False, sep=separator, decimal=decimal)), table)
