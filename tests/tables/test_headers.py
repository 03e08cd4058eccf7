"""Which line is the header, and which lines are rows."""

import csv
import io

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from placekind import PlacekindError, read_places, read_posts, read_table
from placekind.tables.categories import read_categories
from placekind.tables.formats import text

PLACES = [["Alder Cafe", "13.5", "52.25", "cafe"], ["Snaps", "13.75", "52.5", "photo"]]
WORDS = st.sampled_from(["photo", "post", "name", "type", "lat", "video", "Hello there", ""])


@pytest.fixture(params=[".csv", ".xlsx"])
def save(request, tmp_path):
    def save(rows):
        path = tmp_path / f"a{request.param}"
        if request.param == ".csv":
            csv.writer(lines := io.StringIO()).writerows(rows)
            path.write_bytes(lines.getvalue().encode())
        else:
            book = openpyxl.Workbook()
            for row in rows:
                book.active.append([cell or None for cell in row])
            book.save(path)
        return path

    return save


@given(
    st.sampled_from(["code,caption,media,form", ",words,media,form", "a,b,c,d"]),
    st.lists(st.tuples(WORDS, WORDS, WORDS), min_size=1, max_size=6),
)
def test_no_row_is_taken_for_the_header_whatever_it_says(tmp_path_factory, header, rows):
    path = tmp_path_factory.mktemp("header") / "a.csv"
    path.write_text("\n".join([header, *(",".join([f"a{n}", *r]) for n, r in enumerate(rows))]))
    table = read_table(path)
    assert (table.column_names, len(table)) == (header.split(","), len(rows))


@pytest.mark.parametrize(
    "titles",
    [
        [["Photos"]],
        [["Title", "Shops of Berlin"], [], ["Category", "All", "", ""]],
        [["Shops", "", "", ""], ["", "Location", "", ""]],
        [["", "", "", "Page 1"]],
        [["Shops", "", "", "Saved on Monday"]],
        [["Shop", "Location", "", "Licence"]],
    ],
)
def test_titles_are_left_out_and_counted(save, titles, caplog):
    places = read_places(save([*titles, ["name", "lon", "lat", "category"], *PLACES]))
    assert places["name"].to_list() == ["Alder Cafe", "Snaps"]
    assert f"Leaving out the {sum(map(bool, titles))} line" in caplog.text


def test_the_last_columns_may_have_no_names(save):
    rows = [["name", "lon", "lat", "", ""], *([*row, "note"] for row in PLACES)]
    assert read_places(save(rows))["name"].to_list() == ["Alder Cafe", "Snaps"]


def test_a_table_with_no_header_is_read_by_number(save):
    path = save(PLACES)
    assert len(read_table(path)) == 2
    with pytest.raises(PlacekindError, match=r"--name-column.*'column_1'"):
        read_places(path)
    columns = {"name": "column_1", "lon": "column_2", "lat": "column_3", "category": "column_4"}
    assert read_places(path, columns).rows() == [
        ("Alder Cafe", 13.5, 52.25, "cafe"),
        ("Snaps", 13.75, 52.5, "photo"),
    ]


def test_numbers_say_that_a_table_of_words_has_no_header(save):
    path = save([["Leg day", "gym"], ["Flat white", "cafe"]])
    with pytest.raises(PlacekindError, match="--text-column column_1"):
        read_posts(path)
    assert read_posts(path, {"text": "column_1"})["text"].to_list() == ["Leg day", "Flat white"]


@pytest.mark.parametrize(
    "rows",
    [
        [["cafe"], ["photo"], ["post"]],
        [["Category"], ["cafe"], ["photo"], ["post"]],
        [["Our list"], [], ["Category"], ["cafe"], ["photo"], ["post"]],
        [["1", "cafe"], ["2", "photo"], ["3", "post"]],
        [["cafe", "photo", "post"]],
    ],
)
def test_a_list_of_categories_loses_none(save, rows):
    assert read_categories(save(rows)) == ["cafe", "photo", "post"]


def test_a_list_of_two_columns_of_words_asks_which(save):
    with pytest.raises(PlacekindError, match="which column"):
        read_categories(save([["cafe", "Coffee"], ["pub", "Beer"]]))


def test_a_cell_of_several_lines_stays_whole_in_a_short_row(tmp_path):
    (tmp_path / "a.csv").write_text('name,note,category\nA,"one\ntwo, three"\nB,,pub\n')
    assert read_table(tmp_path / "a.csv")["note"].to_pylist() == ["one\ntwo, three", ""]


def test_two_stray_quotes_do_not_swallow_the_rows_between(tmp_path):
    lines = ["name,note,category", '"Open,,bar', "B,,pub", 'C,12",cafe', *["D,,pub"] * 5]
    (tmp_path / "a.csv").write_text("\n".join(lines))
    assert read_table(tmp_path / "a.csv")["name"].to_pylist()[:4] == ['"Open', "B", "C", "D"]


@given(
    st.lists(st.tuples(*[st.text('ab",\n\r é', max_size=5)] * 3), min_size=1, max_size=30),
    st.integers(20, 60),
)
def test_a_block_may_end_anywhere(tmp_path_factory, rows, size):
    path = tmp_path_factory.mktemp("blocks") / "a.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("name", "note", "category"), *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK_BYTES", size)
        table = read_table(path, encoding="utf-8")
    assert list(zip(*table.to_pydict().values(), strict=True)) == list(filter(any, rows))


def test_a_line_of_separators_is_blank(save):
    rows = [["Places to try"], [], ["Title", "Note", "URL"], [""] * 3, ["A", "", ""], [""] * 3]
    assert read_places(save([*rows, ["", "no name", ""]]))["name"].to_list() == ["A", ""]


@pytest.mark.parametrize(
    ("header", "names"),
    [
        (
            [["Name", "Coordinates", "", "Type"], ["", "Longitude", "Latitude", ""]],
            ["Name", "Longitude", "Latitude", "Type"],
        ),
        (
            [["Register"], ["Name", "Where", "", ""], ["", "X", "Y", "Category"]],
            ["Name", "X", "Y", "Category"],
        ),
        (
            [["Name", "Position", "", "Type"], ["", "WGS 84", "", ""], ["", "Lon", "Lat", ""]],
            ["Name", "Lon", "Lat", "Type"],
        ),
        (
            [["Name", "Lon", "Lat", "Type", "Area"], ["Name", "Lon", "Lat", "Type", "m²"]],
            ["Name", "Lon", "Lat", "Type", "Area"],
        ),
        (
            [["名称", "东", "北", "类别"], ["name", "lon", "lat", "category"]],
            ["name", "lon", "lat", "category"],
        ),
        (
            [["Name", "Lon", "Lat", "Type", "Staff", ""], ["", "", "", "", "2024", "2025"]],
            ["Name", "Lon", "Lat", "Type", "Staff 2024", "Staff 2025"],
        ),
    ],
)
def test_a_header_may_take_up_several_rows(save, header, names):
    path = save([*header, *([*row, "3", "4"][: len(names)] for row in PLACES)])
    assert read_table(path).column_names == names
    assert read_places(path).rows() == [
        ("Alder Cafe", 13.5, 52.25, "cafe"),
        ("Snaps", 13.75, 52.5, "photo"),
    ]


@pytest.mark.parametrize("first", [["", "", "", "cafe", "shut"], ["Lat", "n/a", "n/a", "bar", ""]])
def test_a_first_row_with_gaps_is_no_second_header(save, first):
    rows = [["name", "lon", "lat", "category", ""], first, *([*row, ""] for row in PLACES)]
    assert len(read_table(save(rows))) == 3


def test_a_merged_cell_belongs_to_each_of_its_rows(tmp_path):
    book = openpyxl.Workbook()
    for row in [
        ["Register of shops"],
        ["Name", "Coordinates", None, "Category"],
        [None, "Longitude", "Latitude"],
        ["Crust", 1.5, 2.5, "Bakery"],
        [],
        ["Lee"],
        ["Willows", 3.5, 4.5],
    ]:
        book.active.append(row)
    for cells in ("A1:D1", "A2:A3", "B2:C2", "D2:D3", "B4:B6", "C4:C6", "D4:D6"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "a.xlsx")
    assert read_places(tmp_path / "a.xlsx", {"lon": "Longitude"}).rows() == [
        ("Crust", 1.5, 2.5, "Bakery"),
        ("Lee", 1.5, 2.5, "Bakery"),
        ("Willows", 3.5, 4.5, None),
    ]
