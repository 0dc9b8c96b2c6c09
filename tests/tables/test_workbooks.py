import datetime
import sys
import zipfile

import openpyxl
import pytest
from openpyxl.chart import BarChart
from openpyxl.worksheet.table import Table

import fidjax
from fidjax.tables import sheets, workbook
from tests.helpers import noting, python

ROWS = [["g", "a", "b"], *(["xy"[at % 2], at, 2 * at] for at in range(30))]
AS_COLUMNS = {name: list(values) for name, *values in zip(*ROWS, strict=True)}


def book_of(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


@pytest.fixture
def read(tmp_path):
    def read(book, change=None, **reading):
        """`change` takes the name and the bytes of each part of the file."""
        book.save(path := tmp_path / "t.xlsx")
        if change:
            with zipfile.ZipFile(path) as old, zipfile.ZipFile(path := tmp_path / "changed.xlsx", "w") as new:
                for name in old.namelist():
                    new.writestr(name, change(name, old.read(name)))
        return fidjax.read_table(path, **reading)

    return read


def test_true_numbers_beside_text_with_decimal_commas(read):
    numbers = [1.125, 2.375, 3, 4.625, 1e-7, -0.5]
    table = read(book_of([["n", "text"], *([value, f"{at},5"] for at, value in enumerate(numbers))]))
    assert table.to_dict("list") == {"n": numbers, "text": [at + 0.5 for at in range(6)]}


def test_cells_are_read_as_they_are_shown(read):
    book = book_of([["share", "code", "day", "flag"], *[[0.455, 2134, datetime.date(2021, 9, 1), True]] * 3])
    for row in book.active["A2:B4"]:
        row[0].number_format, row[1].number_format = "0%", "00000"
    with pytest.warns(fidjax.FidjaxWarning, match="percent"):
        first = read(book, text=["code"], dates="day-first").iloc[0]
    assert first.tolist() == [45.5, "02134", datetime.datetime(2021, 9, 1), True]


def test_a_declared_totals_row_is_no_person(read):
    book = book_of([*ROWS, ["x", 435, 870]])
    book.active.add_table(Table(displayName="T", ref="A1:C32", totalsRowCount=1))
    with pytest.warns(fidjax.FidjaxWarning, match="row 32 .* totals"):
        assert read(book).to_dict("list") == AS_COLUMNS


def test_a_merged_cell_holds_for_all_its_rows(read):
    book = book_of([["a", "g"], *([at, "xy"[at // 15]] for at in range(30))])
    book.active.merge_cells("B2:B16")
    book.active.merge_cells("B17:B31")
    with pytest.warns(fidjax.FidjaxWarning, match="2 merged"):
        assert read(book)["g"].tolist() == ["x"] * 15 + ["y"] * 15


def test_formulas_without_results_are_noted(read):
    with pytest.warns(fidjax.FidjaxWarning, match="Formulas in 'twice' have no stored result"):
        table = read(book_of([["a", "g", "twice"], *([at, "x", f"=A{at + 2}*2"] for at in range(30))]))
    assert table["twice"].isna().all()


def test_footnotes_are_left_out(read):
    with pytest.warns(fidjax.FidjaxWarning, match="1 cell.* 'A33'"):
        assert read(book_of([*ROWS, [], ["Source: our survey"]])).to_dict("list") == AS_COLUMNS


def test_a_sheet_without_a_header(read):
    with pytest.raises(fidjax.InputError, match="--columns"):
        read(book_of(ROWS[1:]))
    assert read(book_of(ROWS[1:]), columns=ROWS[0]).to_dict("list") == AS_COLUMNS


def test_strict_workbooks(read):
    def strict(_, content):
        for usual, own in (
            ("spreadsheetml/2006/main", "spreadsheetml/main"),
            ("officeDocument/2006/relationships", "officeDocument/relationships"),
        ):
            content = content.replace(
                f"schemas.openxmlformats.org/{usual}".encode(), f"purl.oclc.org/ooxml/{own}".encode()
            )
        return content

    assert read(book_of(ROWS), strict).to_dict("list") == AS_COLUMNS


@pytest.mark.parametrize("part", ["sheet1", "workbook.xml", "styles", "Content_Types"])
def test_damaged_workbooks(read, part):
    with pytest.raises(fidjax.InputError, match="damaged workbook"):
        read(book_of(ROWS), lambda name, content: content[:-100] if part in name else content)


def test_a_chart_is_no_table(read):
    book = book_of(ROWS)
    book.create_chartsheet("chart").add_chart(BarChart())
    with pytest.raises(fidjax.InputError, match="no sheet of cells called 'chart'"):
        read(book, sheet="chart")


def test_the_limit_on_cells(read, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_CELLS", 89)
    with pytest.raises(fidjax.InputError, match="past the limit for a workbook"):
        read(book_of(ROWS))


@pytest.mark.skipif(sys.platform != "linux", reason="it caps memory as Linux does")
def test_hard_workbooks_under_a_cap_on_memory_and_time(tmp_path):
    far = book_of(ROWS)
    far.active["XFD1048576"] = "stray"
    far.active.merged_cells.ranges.add(openpyxl.worksheet.cell_range.CellRange("E40:XFC1048575"))
    far.save(tmp_path / "far.xlsx")
    book_of(ROWS).save(tmp_path / "huge.xlsx")
    with (
        zipfile.ZipFile(tmp_path / "huge.xlsx", "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/worksheets/sheet2.xml", "w") as part,
    ):
        for _ in range(sheets.MAX_BYTES // 10**6 + 1):
            part.write(b" " * 10**6)
    code = f"""
import math, re, resource, time, fidjax
fidjax.read_table
used = int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (used + 400 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (math.ceil(time.process_time()) + 20,) * 2)
print(fidjax.read_table({str(tmp_path / "far.xlsx")!r}).shape)
try:
    fidjax.read_table({str(tmp_path / "huge.xlsx")!r})
except fidjax.InputError as error:
    print(error)
"""
    shape, refusal = python(code, ARROW_DEFAULT_MEMORY_POOL="system").splitlines()
    assert shape == "(30, 3)"
    assert "the limit for a workbook is 500 MB" in refusal


@noting("Skipped")
def test_units_durations_and_a_workbook_part_of_another_name(tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["age", "kg", "wait"],
        ["years", "kg.", None],
        *([30 + at, 60, datetime.timedelta(hours=at)] for at in range(3)),
    ):
        book.active.append(row)
    book.save(tmp_path / "one.xlsx")
    with zipfile.ZipFile(tmp_path / "one.xlsx") as old, zipfile.ZipFile(tmp_path / "two.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name.replace("workbook.", "book."), old.read(name).replace(b"/workbook.xml", b"/book.xml"))
    table = fidjax.read_table(tmp_path / "two.xlsx")
    assert table["age"].tolist() == [30, 31, 32]
    assert table["wait"].dt.total_seconds().tolist() == [0, 3600, 7200]
