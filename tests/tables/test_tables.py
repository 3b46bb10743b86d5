"""Files as people save them: each is read as the clean table, or refused with the cause."""

import gzip
import io
import zipfile
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from people import make_people

from counterleak import InputError
from counterleak.tables.readers import limits, read_table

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
    "zip": lambda: zipped("loans/table.csv", text(), "__MACOSX/loans/._table.csv"),
    "a column twice": lambda: text(pd.concat([TABLE, TABLE.age], axis=1)),
    "per cent signs": lambda: text(TABLE.assign(debt=TABLE.debt.map("{}%".format, "ignore"))),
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


def test_the_levels_of_a_saved_index_have_no_names(read):
    table = TABLE.set_axis(pd.MultiIndex.from_product([range(15), range(10)]))
    pd.testing.assert_frame_equal(read(table.to_csv()).iloc[:, 2:], TABLE)


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.slow
def test_one_more_row_never_changes_the_numbers_of_the_others(separator, read):
    rng, compared = np.random.default_rng(0), 0
    forms = ["7", "1.234", "1,234", "0.5", "0,5", "1.234,5", "1,234.5", "1.234.567", "5%", "?", "x"]

    def numbers(cells):
        with suppress(InputError):
            table = read(text(pd.DataFrame(cells, columns=list("abc")), sep=separator, quoting=1))
            return table.select_dtypes("number")
        return pd.DataFrame()

    for _ in range(150):
        # Each column has one form throughout, but for a few stray cells.
        strays = rng.choice(forms, (6, 3))
        cells = np.where(rng.random((6, 3)) < 0.08, strays, rng.choice(forms[:5], 3))
        cells[-1] = strays[-1]
        before, after = numbers(cells[:-1]), numbers(cells)
        for name in before.columns.intersection(after.columns):
            np.testing.assert_array_equal(before[name], after[name][:-1])
            compared += 1
    assert compared > 20


def test_one_row_changes_neither_the_encoding_nor_the_columns_nor_the_booleans(read):
    with pytest.raises(InputError, match="mixes UTF-8"):
        read(text().encode() + "1,2,3,4,café,True,x\n".encode("cp1252"), encoding="cp1252")
    with pytest.raises(InputError, match="separators"):
        read("id,age\n1,30,\n2,40,\n3,50,\n4,60,x\n")
    flags = read("a,b\nTrue,1\nFalse,2\n,3\n", text_columns={"a": ()}).a
    assert flags.tolist()[:2] == [True, False]


def test_per_cent_signs_stay_among_plain_numbers_and_in_declared_categories(read):
    found = read(
        "rate,mixed,band,code\n14.9%,0.15,5%,1\n7 %,14.9%,10%,2\n", categorical=["band", "code"]
    )
    assert found.iloc[0].tolist() == [14.9, "0.15", "5%", 1]


def test_what_only_looks_like_a_number_or_a_missing_value_is_kept(read):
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


def written(write, **options):
    content = io.BytesIO()
    write(content, **options)
    return content.getvalue()


def zipped(name, content, *others):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        for each in (name, *others):
            file.writestr(each, content)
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
    "archive of two": (lambda: zipped("a.csv", text(), "b.csv"), "archive of 2 files; unpack"),
    "zipped parquet": (lambda: zipped("a.parquet", TABLE.to_parquet()), "unpack it"),
    "open document": (lambda: zipped("content.xml", "<a/>", "mimetype"), "OpenDocument"),
    "stata": (lambda: written(TABLE[["age"]].to_stata), "Stata"),
    "new stata": (lambda: written(TABLE.to_stata, version=118), "Stata"),
    "feather": (lambda: written(TABLE.to_feather), "Feather"),
    "orc": (lambda: written(TABLE.to_orc), "ORC"),
    "pickle": (lambda: written(TABLE.to_pickle), "pickle"),
    "bzip2": (lambda: written(TABLE.to_csv, compression="bz2"), "bzip2"),
    "xz": (lambda: written(TABLE.to_csv, compression="xz"), "xz"),
    "html": (TABLE.to_html, "HTML"),
    "arff": (lambda: "% Loans\n\n@RELATION loans\n@attribute a real\n@data\n1\n", "ARFF"),
    "spaces": (lambda: text(TABLE.drop(columns="job"), sep=" "), "spaces between its cells"),
    "no header": (lambda: "39, clerk, low\n50, nurse, high\n41, clerk, low\n", "add a header"),
    "two headers": (lambda: "A,B,C,D,E,F,G\n" + text(), "header of several rows"),
    "two column levels": (lambda: text(pd.concat({"x": TABLE}, axis=1)), "header of several rows"),
    "one decimal comma": (lambda: 'a,b\n1.234,4\n2.345,"4,5"\n', "'a' .* thousands or decimals"),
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
