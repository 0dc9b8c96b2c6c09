import bz2
import gzip
import lzma
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fidjax
from tests.helpers import noting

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


@noting("Skipped", "is not UTF-8", "percent signs")
@pytest.mark.parametrize("name", VARIANTS)
def test_a_messy_file_reads_as_the_clean_one(name, tmp_path):
    pd.testing.assert_frame_equal(read(tmp_path, VARIANTS[name]), CLEAN)


@noting("Read the sheet")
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
    "codes", [["1.1", "1.10"], ["01", "1"], ["02134", "10115"], ["1e3", "1000"], [str(10**19 + 1), str(10**19 + 2)]]
)
def test_declared_codes_keep_their_spelling(codes, tmp_path):
    table = read(tmp_path, f"code,x\n{codes[0]},1\n{codes[1]},2\n,3\n", text=["code"])
    assert table["code"].dropna().tolist() == codes


def test_long_whole_numbers_stay_exact_beside_a_gap(tmp_path):
    codes = [2**53, 2**53 + 1, 10**18 + 1]
    assert read(tmp_path, "code,x\n" + "".join(f"{code},1\n" for code in [*codes, ""]))["code"][:3].tolist() == codes


def test_codes_that_merge_as_numbers_are_noted(tmp_path):
    with pytest.warns(fidjax.FidjaxWarning, match="'01', '1' were read as one number"):
        read(tmp_path, "code,x\n01,1\n1,2\n7,3\n")


def test_a_ledger(tmp_path):
    with pytest.warns(fidjax.FidjaxWarning) as notes:
        table = read(tmp_path, 'who,sum\nA,"(1,234.00)"\nB,"$2,000.50"\nC,($3.25)\nD,12.00-\nTotal,751.25\n')
    assert table["sum"].tolist() == [-1234, 2000.5, -3.25, -12]
    assert {"brackets", "totals."} <= {word for note in notes for word in str(note.message).split()}


@pytest.mark.parametrize("separator", [", ", " ", "   ", "\t"])
def test_a_file_without_a_header(separator, tmp_path):
    rows = [["A11", 6, 1169.5, "good"], ["A12", 48, 5951.0, "bad"], ["A11", 12, 2096.0, "good"]] * 3
    text, names = "".join(separator.join(map(str, row)) + "\n" for row in rows), ["status", "months", "sum", "risk"]
    with pytest.raises(fidjax.InputError, match="--columns"):
        read(tmp_path, text)
    pd.testing.assert_frame_equal(read(tmp_path, text, columns=names), pd.DataFrame(rows, columns=names))
    with pytest.raises(fidjax.InputError, match="4 cells under 3"):
        read(tmp_path, text, columns=names[:3])


def test_an_encoding_can_be_named(tmp_path):
    content = "town,x\nŁódź,1\nKraków,2\n".encode("cp1250")
    with pytest.warns(fidjax.FidjaxWarning, match="read as Windows-1252"):
        read(tmp_path, content)
    assert read(tmp_path, content, encoding="cp1250")["town"].tolist() == ["Łódź", "Kraków"]
    for encoding, message in (("utf-8", "as utf-8"), ("klingon", "Unknown encoding")):
        with pytest.raises(fidjax.InputError, match=message):
            read(tmp_path, content, encoding=encoding)


@noting("is not UTF-8")
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("shift", range(-2, 2))
def test_the_first_accent_may_come_late_and_at_the_edge_of_a_block(encoding, shift, tmp_path):
    start = "town,x\n" + "Ulm,1\n" * 174_000
    last = "x" * (2**20 + shift - len(start)) + "€ö"
    assert read(tmp_path, f"{start}{last},2\n".encode(encoding))["town"].iloc[-1] == last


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


@pytest.mark.parametrize(
    "text", ["a;pay\n1;950\n2;1.200\n3;12.500\n", "a;pay\n1;2.345\n2;1.201\n", "a,pay\n1,950\n2,1.200\n"]
)
def test_points_that_may_mark_thousands_are_asked_about(text, tmp_path):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(fidjax.InputError, match="--decimal"):
        fidjax.read_table(tmp_path / "t.csv")
    assert fidjax.read_table(tmp_path / "t.csv", decimal=",")["pay"][1] > 1000


@noting("Skipped")
@pytest.mark.parametrize(
    ("second", "ages"),
    [("years,,kg", [30, 41, 52]), ("(years),-,[%]", [30, 41, 52]), ("NA,f,NA", [np.nan, 30, 41, 52])],
)
def test_a_row_of_units_is_skipped_and_a_row_of_gaps_is_not(second, ages, tmp_path):
    (tmp_path / "t.csv").write_text(f"age,sex,weight\n{second}\n30,f,60.5\n41,m,80\n52,f,71\n")
    np.testing.assert_array_equal(fidjax.read_table(tmp_path / "t.csv")["age"], ages)


def test_a_formulas_error_is_missing(tmp_path):
    (tmp_path / "t.csv").write_text("a,ratio\n1,0.5\n2,#DIV/0!\n3,#REF!\n4,2\n")
    with pytest.warns(fidjax.FidjaxWarning, match="2 cell.s. in 'ratio' hold a formula's error"):
        np.testing.assert_array_equal(fidjax.read_table(tmp_path / "t.csv")["ratio"], [0.5, np.nan, np.nan, 2])


def test_durations_come_back_from_text(tmp_path):
    table = pd.DataFrame({"a": [1, 2, 3], "wait": pd.to_timedelta([90.5, None, -200_000], "s")})
    table.to_csv(tmp_path / "t.csv", index=False)
    pd.testing.assert_frame_equal(fidjax.read_table(tmp_path / "t.csv"), table, check_dtype=False)
