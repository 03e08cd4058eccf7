"""What else a row says."""

import geopandas
import polars as pl
import pyarrow as pa
import pytest
import shapely
from fastapi.testclient import TestClient
from towns import accuracy, town

from placekind import PlaceClassifier, PlacekindError, load, read_places
from placekind.tables.fields import FIELDS
from placekind.web.api import make_app

UNNAMED = pl.col("category").is_in(["boat", "stall"])


def told(seed, **cells):
    """No positions, so only the given column tells a boat from a stall."""
    [(header, (boat, stall))] = cells.items()
    column = pl.col("category").replace_strict({"boat": boat, "stall": stall}, default=None)
    return town(500, seed=seed).drop("lon", "lat").with_columns(column.alias(header))


@pytest.mark.parametrize(
    "cells",
    [
        {"Address": ("Pier 4", "Market Square 2")},
        {"website": ("https://sailingtrips.example", "https://freshfruit.example")},
        {"opening_hours": ("Mo-Su 09:00-18:00", "Sa 06:00-13:00")},
        {"area_m2": (300, 6)},
    ],
)
def test_a_detail_tells_what_the_name_cannot(cells, tmp_path):
    PlaceClassifier("fast-no-knowledge").fit(told(0, **cells)).save(tmp_path / "model")
    assert accuracy(load(tmp_path / "model"), told(1, **cells).filter(UNNAMED)) > 0.95


def test_a_column_that_only_the_labelled_rows_have_gives_no_false_confidence():
    cells = {"operator": ("Harbour Board", "Market Office")}
    model = PlaceClassifier().fit(told(0, **cells))
    bare = model.annotate(told(1, **cells).drop("operator"))
    assert bare.filter(UNNAMED)["confidence"].mean() < 0.75
    accepted = bare.filter(~pl.col("needs_review"))
    assert len(accepted) > len(bare) / 2
    assert (accepted["predicted_category"] == accepted["category"]).mean() >= 0.9


def test_any_other_column_can_be_named_and_the_server_takes_details():
    table = told(0, hull=("wood", "none")).with_columns(
        hull=pl.when(UNNAMED).then(pl.col("hull") + " " + pl.col("name")), brand=pl.lit("A")
    )
    model = PlaceClassifier("fast-no-knowledge").fit(table, columns={"extra": "hull,brand"})
    asked = [{"name": "Kalomi", "hull": hull, "brand": "A"} for hull in ("wood", "none")]
    assert model.predict(asked, {"extra": "hull,brand"}).tolist() == ["boat", "stall"]
    model = PlaceClassifier("fast-no-knowledge").fit(told(0, area_m2=(300, 6)))
    client = TestClient(make_app(model.model), "http://127.0.0.1")
    answers = client.post("/predict/batch", json=[{"name": "Kalomi", "area": a} for a in (300, 6)])
    assert [answer["predicted_category"] for answer in answers.json()] == ["boat", "stall"]


def test_a_second_copy_of_the_label_is_not_learned_from(caplog):
    broad = pl.col("category").replace({"bank": "service", "school": "service"})
    table = town(200).with_columns(basic_category=broad, description="A " + pl.col("category"))
    with pytest.raises(PlacekindError, match="'basic_category' says nearly the same"):
        PlaceClassifier().fit(table, columns={"extra": "basic_category"})
    assert read_places(table, fields=FIELDS).columns == ["name", "lon", "lat", "category"]
    assert "Not reading 'description'" in caplog.text


def test_overture_and_openstreetmap_give_their_details():
    overture = {
        "names": [{"primary": "Alder"}],
        "addresses": [[{"freeform": "1 Elm St", "country": "US"}]],
        "websites": [["https://alder.example"]],
        "brand": [{"wikidata": "Q1", "names": {"primary": "Alder Inc"}}],
    }
    tags = {
        "name": "Alder",
        "addr:street": "1 Elm St",
        "contact:website": "https://alder.example",
        "brand": "Alder Inc",
    }
    for table in (pa.table(overture), pa.table({"tags": [tags]})):
        found = read_places(table, fields=FIELDS).select("address", "website", "brand")
        assert found.row(0) == ("1 Elm St", "https://alder.example", "Alder Inc")


@pytest.mark.parametrize("crs", [4326, 3857, 25832])
def test_an_areas_size_comes_from_its_shape(crs):
    shapes = [shapely.box(500_000, 6_000_000, 500_100, 6_000_050), shapely.Point(500_000, 6e6)]
    frame = geopandas.GeoDataFrame({"name": ["a", "b"]}, geometry=shapes, crs=25832).to_crs(crs)
    area, point = read_places(frame, fields=["area"])["area"]
    assert (float(area), point) == (pytest.approx(5_000, rel=0.01), "")


def test_a_detail_that_cannot_be_read_stops_nothing():
    table = {
        "name": ["a"],
        "Address": ["x"],
        "ADDRESS": ["y"],
        "hours": [{"mon": [9, 17]}],
        "area": ["North"],
    }
    assert read_places(pa.table(table), fields=FIELDS).columns == ["name", "lon", "lat"]
