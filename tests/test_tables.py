"""Files as people save them: each is read as the clean table, or refused with the cause."""

import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from people import make_people

from counterleak import InputError
from counterleak.core.tables import limits, read_table

TABLE = make_people(150, 0).replace({"clerk": "café clerk", "driver": 'driver; "bus", or van'})


def text(table=TABLE, **options):
    return table.to_csv(index=False, **options)


def workbook(**sheets):
    content = io.BytesIO()
    with pd.ExcelWriter(content, engine="xlsxwriter") as book:
        for name, table in sheets.items():
            table.to_excel(book, sheet_name=name, index=False, startrow=3, startcol=1)
            book.sheets[name].write(0, 0, "Loans 2024")
    return content.getvalue()


def grouped(thousands, decimal):
    marks = str.maketrans({",": thousands, ".": decimal})
    rows = TABLE.assign(income=[f"{each:,}".translate(marks) for each in TABLE.income])
    return text(rows, sep=";", decimal=decimal)


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "table").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / "table", **options)

    return read


SAVED_AS = {
    "csv": text,
    "gzip": lambda: gzip.compress(text().encode()),
    "parquet": TABLE.to_parquet,
    "json lines": lambda: TABLE.to_json(orient="records", lines=True),
    "json array": lambda: TABLE.to_json(orient="records", indent=2),
    "workbook with notes": lambda: workbook(notes=TABLE[:2], loans=TABLE),
    "excel csv": lambda: text(lineterminator="\r\n").encode("utf-8-sig"),
    "excel unicode text": lambda: text(sep="\t").encode("utf-16"),
    "utf-16 without a mark": lambda: text().encode("utf-16-le"),
    "old mac": lambda: text(lineterminator="\r"),
    "bars": lambda: text(sep="|", na_rep="NULL"),
    "all quoted": lambda: text(quoting=1, na_rep="#N/A"),
    "question marks": lambda: text(na_rep="?"),
    "decimal commas": lambda: text(sep=";", decimal=",", na_rep="-"),
    "quoted decimal commas": lambda: text(decimal=","),
    "thousands points": lambda: grouped(".", ","),
    "thousands spaces": lambda: grouped("\u202f", ","),
    "thousands apostrophes": lambda: grouped("'", "."),
    "title": lambda: "Loans, 2024\nExported,1 May\n\n" + text(),
    "padded title": lambda: "Loans,,,,,,\n,,,,,,\nMoney,,,Work,,,\n" + text(),
    "separator line": lambda: "sep=;\n" + text(sep=";"),
    "empty rows": lambda: "\n" + text().replace("\n", "\n,,,,,,\n  \n", 3) + "\n\n",
    "underlined": lambda: text().replace("\n", "\n---,-,-,-,-,-,-\n", 1),
    "empty margin": lambda: text().replace("\n", ",\n"),
    "two files joined": lambda: text(TABLE[:70]) + text(TABLE[70:]),
    "stray spaces": lambda: text().replace("age,", " age ,").replace(",True", ", TRUE "),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_is_read_as_the_clean_table(form, read):
    pd.testing.assert_frame_equal(read(SAVED_AS[form]()), TABLE, check_exact=True)


@pytest.mark.parametrize("label", [None, False])
def test_a_saved_index_has_no_name(label, read):
    found = read(TABLE.to_csv(index_label=label))
    pd.testing.assert_frame_equal(found.drop(columns="Unnamed: 0"), TABLE)


@pytest.mark.parametrize(("word", "page"), [("café", "cp1252"), ("бухгалтер", "cp1251")])
def test_a_code_page_is_never_guessed_and_never_applied_to_unicode(word, page, read):
    content = f"job,age\n{word},30\n"
    with pytest.raises(InputError, match="--encoding"):
        read(content.encode(page))
    for saved in (page, "utf-8", "utf-16"):
        assert read(content.encode(saved), encoding=page).job[0] == word


def test_other_columns_say_what_a_mark_before_three_digits_is(read):
    assert read("a;b\n1.234;0,5\n950;2\n").a.tolist() == [1234, 950]
    assert read("a;b\n1.234;0.5\n950;2\n").a.tolist() == [1.234, 950]
    assert read('a,b\n"1,234",0.5\n950,2\n').a.tolist() == [1234, 950]
    assert read('{"a": 1.234, "b": "0,5"}').a.tolist() == [1.234]
    assert read("a,b\n1.234,5\n950,2\n").a.tolist() == [1.234, 950]


def test_what_only_looks_like_a_number_or_a_gap_is_kept(read):
    content = f"id,code,cover,job\n{10**20 + 1},007,None,?\n{10**20 + 2},010,NA,nurse\n"
    found = read(content, text_columns={"Code": (), "cover": {"None"}})
    assert found.iloc[0].tolist() == [str(10**20 + 1), "007", "None", "?"]
    assert found.cover.isna().tolist() == [False, True]


@pytest.mark.parametrize("names", [range(7), range(2018, 2025)])
def test_numbered_columns_are_a_header(names, read):
    assert list(read(text(header=list(names)))) == list(map(str, names))


def far_cell(row, column):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "a")
        sheet.write(row, column, "b")
    return content.getvalue()


def zipped(name, content):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr(name, content)
    return archive.getvalue()


WIDE = pd.DataFrame(np.ones((2, 10_001), int)).add_prefix("x")
LONG = TABLE.assign(job=TABLE.job.where(TABLE.index < 149, "x" * 100_001))
REFUSED = {
    "nothing": (lambda: b"", "is empty"),
    "long row": (lambda: text() + "1,2,3,4,5,6,7,8\n", "7 cells, but line 152 has 8"),
    "cut short": (lambda: "Title\n\n" + text() + "1,2", "line 154 has 2"),
    "open quote": (lambda: 'a,b\n1,x\n2,"y\n3,z\n', "quote in row 2 .* never closed"),
    "cut gzip": (lambda: gzip.compress(text().encode())[:900], "not a readable table"),
    "cut parquet": (lambda: TABLE.to_parquet()[:2000], "not a readable table"),
    "cut workbook": (lambda: workbook(a=TABLE)[:2000], "not a readable table"),
    "broken workbook": (lambda: zipped("xl/workbook.xml", "<"), "not a readable workbook"),
    "cut json": (lambda: '{"a": 1}\n{"a": ', "not valid JSON at line 2"),
    "json by columns": (TABLE.to_json, "one JSON object for each row"),
    "deep json": (lambda: "[" * 100_000, "nested too deeply"),
    "archive": (lambda: zipped("table.csv", text()), "unpack"),
    "two sheets": (lambda: workbook(train=TABLE, test=TABLE[:50]), "sheets 'train', 'test'"),
    "name twice": (lambda: text().replace("age", "debt"), "Columns 2 and 3 .* same name"),
    "totals": (lambda: text() + "Total,7000,60,2100,,,\n", "totals"),
    "comma or thousands": (lambda: "a;b\n1,234;5\n950;2\n", "'a' .* thousands or decimals"),
    "point or thousands": (lambda: "a;b\n1.234;5\n950;2\n", "'a' .* thousands or decimals"),
    "wide csv": (lambda: text(WIDE), "10,000 columns"),
    "wide json": (lambda: WIDE.to_json(orient="records"), "10,000 columns"),
    "wide workbook": (lambda: far_cell(1, 16_000), "10,000 columns"),
    "far cell": (lambda: far_cell(1_000_000, 9_000), "50,000,000 cells"),
    "long csv cell": (lambda: text(LONG), "100,000 characters"),
    "long parquet cell": (LONG.to_parquet, "100,000 characters"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_an_unreadable_or_ambiguous_file_names_its_cause(form, read):
    content, cause = REFUSED[form]
    with pytest.raises(InputError, match=cause):
        read(content())


@pytest.mark.parametrize(
    "content",
    [
        lambda: gzip.compress(b"a,b\n" + b"1,2\n" * 300_000),
        lambda: zipped("xl/workbook.xml", " " * 1_200_000),
        lambda: pd.DataFrame({"a": ["x" * 1_000] * 1_200}).to_parquet(),
    ],
)
def test_a_small_file_may_not_unpack_beyond_the_limit(content, read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 1_000_000)
    with pytest.raises(InputError, match="unpacks to more than"):
        read(content())
