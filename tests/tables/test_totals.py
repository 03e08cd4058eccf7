"""Totals and footnotes are kept, and are no places."""

import openpyxl
import pandas as pd
import polars as pl
import pytest
from towns import town

from placekind import annotate_file, read_places, read_table
from placekind.tables.rows import is_place

STAFF = "Name,Category,Staff\nCrust,Bakery,600\nSmile,Dentist,700\nHarbour,,5\n"
LOCATED = "No,Name,Lon,Lat\n1,Crust,1.5,2.5\n2,Smile,1.6,2.5\n"


def non_places(path):
    return (~is_place(read_places(path))).arg_true().to_list()


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (STAFF + "Total,,1305\n,,\nSource: the city,,", [3, 4]),
        (STAFF + "GRAND TOTAL:,-,1 305", [3]),
        (STAFF + "合计,,1305\n注：截至三月,,", [3, 4]),
        (STAFF + "Total,3,", [3]),
        (STAFF + "Total,,=SUM(C2:C4)", [3]),
        (STAFF + ",Total,1305", [3]),
        (STAFF + "Subtotal,,1305\nA,,2\nB,,4\nEast total,,6\nTotal,,1311", [3, 6, 7]),
        (STAFF + "Name,Category,Staff\nMill,Bakery,2", [3]),
        (LOCATED + "Total,,,\nCity licensing office,,,", [2, 3]),
        (LOCATED + "Data as of March 2026,,,", [2]),
        ("Name\nCrust\nSmile\n(2 rows)", [2]),
        (STAFF + "Total,All kinds,1305", [3]),
        ("Staff,Name\n5,Crust\n7,Smile\n12,Total", [2]),
        ("Name,Lon,Lat\n,degrees,degrees\nCrust,1.5,2.5", [0]),
        ("Name,Staff\nCrust,2\nMill,4\nTotal,6\nCity licensing office,", [2, 3]),
        # These are places.
        ("Name,Category\nA,Bar\nB,Bar\nC,Gym\nNote: Music Store,\nEsso,", []),
        ("Name\nShell\nEsso\nTotal", []),
        ("Name\nNote: Music Store\nEsso\nSource Coffee", []),
        (",Name\n0,Shell\n1,Esso\n2,Aral\n3,Total", []),
        (STAFF + "Total,,4\nTotal Wine,,2000", []),
        (STAFF + "Total,Fuel,12", []),
        ("Name,Zip\nTotal,7\nShell,7\nTotal,7\nEsso,2\nAral,3\nTotal,6\nBP,1", []),
        (LOCATED + "3,Total,1.7,2.5\n4,Mill Lane Bakery,,\n,Harbour Hotel,,", []),
    ],
)
def test_which_rows_are_no_places(text, expected, suffix, tmp_path):
    path = tmp_path / f"a{suffix}"
    if suffix == ".csv":
        path.write_text(text, "utf-8")
    else:
        book = openpyxl.Workbook()
        for line in text.splitlines():
            book.active.append([int(c) if c.isdigit() else c or None for c in line.split(",")])
        book.save(path)
    assert non_places(path) == expected


def test_a_total_is_reported_and_is_no_label(tmp_path, caplog):
    (tmp_path / "a.csv").write_text(STAFF + ",Total,1305\nSource: the city,,")
    for source in (tmp_path / "a.csv", pd.read_csv(tmp_path / "a.csv")):
        assert read_places(source)["category"].to_list() == ["Bakery", "Dentist", None, None, None]
    assert "Found 2: 'Source: the city'" in caplog.text


@pytest.mark.parametrize("rows_per_chunk", [7, 1_000])
def test_a_total_is_neither_predicted_nor_counted(
    place_model, rows_per_chunk, tmp_path, monkeypatch
):
    places = town(30, seed=1).select("name", "lon", "lat", staff=2)
    footer = pl.DataFrame({"name": ["Total", "Source: the city"], "staff": [60, None]})
    pl.concat([places, footer], how="diagonal_relaxed").write_csv(source := tmp_path / "a.csv")
    place_model.save(tmp_path / "model")
    monkeypatch.setattr(type(place_model.model), "rows_per_chunk", rows_per_chunk)
    summary = annotate_file(tmp_path / "model", source, output := tmp_path / "out.csv")
    assert (summary.rows, summary.predicted) == (32, 30)
    for table in (read_table(output), place_model.annotate(source)):
        predicted = table["predicted_category"].to_pylist()
        assert list(map(bool, predicted)) == [True] * 30 + [False] * 2
    assert non_places(output) == [30, 31]
    assert place_model.count(source).equals(place_model.count(places))
