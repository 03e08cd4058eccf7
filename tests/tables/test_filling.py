import json

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from towns import hide_labels, town

from placekind import PlaceClassifier, PlacekindError, annotate_file, read_table, write_table
from placekind.tables.filling import with_labels

ANSWERS = pl.Series([None, "pizzeria", None, "sushi_bar"])
PATHS = {name: ["food", "restaurant", name] for name in ("pizzeria", "sushi_bar")}
PIZZERIA = {"primary": "pizzeria", "hierarchy": PATHS["pizzeria"], "alternates": ["bar"]}


def overture():
    return pa.table(
        {"taxonomy": [PIZZERIA, *[None] * 3], "basic_category": ["restaurant", *[None] * 3]}
    )


def test_overtures_taxonomy_gets_its_hierarchy_and_basic_category():
    filled = with_labels(overture(), {}, ANSWERS, PATHS)
    assert filled.schema == overture().schema
    assert filled["taxonomy"].to_pylist() == [
        PIZZERIA,
        PIZZERIA | {"alternates": None},
        None,
        {"primary": "sushi_bar", "hierarchy": PATHS["sushi_bar"], "alternates": None},
    ]
    assert filled["basic_category"].to_pylist() == ["restaurant", "restaurant", None, "restaurant"]


def test_a_hierarchy_ends_with_its_category_even_if_the_tables_does_not():
    paths = {"pizzeria": ["food", "pizza_restaurant"], "sushi_bar": ["sushi_bar", "other"]}
    cells = with_labels(overture(), {}, ANSWERS, paths)["taxonomy"].to_pylist()[1::2]
    assert [cell["hierarchy"] for cell in cells] == [
        [*paths["pizzeria"], "pizzeria"],
        ["sushi_bar"],
    ]


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_objects_that_were_saved_as_text_are_filled_as_json(tmp_path, suffix):
    write_table(overture().append_column("id", [[1, 2, 3, 4]]), path := tmp_path / f"a.{suffix}")
    table = read_table(path)
    cells = with_labels(table, {}, ANSWERS, PATHS)["taxonomy"].to_pylist()
    assert json.loads(cells[3]) == {"primary": "sushi_bar", "hierarchy": PATHS["sushi_bar"]}
    assert cells[::2] == table["taxonomy"].to_pylist()[::2]


def test_foursquares_lists_get_the_ids_that_the_table_knows(caplog):
    labels, ids = [["pizzeria", "bar"], None, [], []], [["p1", "b1"], None, [], []]
    table = pl.DataFrame({"fsq_category_labels": labels, "fsq_category_ids": ids})
    filled = with_labels(table, {}, ANSWERS, PATHS)
    assert filled["fsq_category_labels"].to_list() == [labels[0], ["pizzeria"], [], ["sushi_bar"]]
    assert filled["fsq_category_ids"].to_list() == [ids[0], ["p1"], [], []]
    assert "fsq_category_ids of 'sushi_bar'" in caplog.text


@pytest.mark.parametrize(
    ("cells", "answer", "expected"),
    [
        ([" Cafe", ""], "bar", [" Cafe", "bar"]),
        ([5812, None], "5411", [5812, 5411]),
        ([5812, None], "44-45", ["5812", "44-45"]),
        ([None, None], "bar", [None, "bar"]),
        (['["cafe"]', "[]"], "bar", ['["cafe"]', '["bar"]']),
        ([{"primary": "cafe"}, None], "bar", [{"primary": "cafe"}, {"primary": "bar"}]),
    ],
)
def test_a_column_keeps_its_labels_and_its_shape(cells, answer, expected):
    table, answers = pa.table({"category": cells}), pl.Series([None, answer])
    assert with_labels(table, {}, answers, {})["category"].to_pylist() == expected


def test_a_pandas_frame_keeps_its_index():
    table = pd.DataFrame({"kind": pd.Categorical(["cafe", None])}, index=[7, 3])
    filled = with_labels(table, {}, pl.Series([None, "bar"]), {})
    assert filled["kind"].to_dict() == {7: "cafe", 3: "bar"}


@pytest.mark.parametrize(
    ("table", "chosen"),
    [({"name": ["A"], "amenity": ["cafe"]}, {}), ({"category": ["cafe"]}, {"category": "none"})],
)
def test_labels_that_are_not_in_one_column_are_not_hidden_or_replaced(table, chosen):
    with pytest.raises(PlacekindError, match="in one column"):
        with_labels(pa.table(table), chosen, pl.Series(["bar"]), {})


def test_the_command_fills_and_marks_only_accepted_blanks_and_remembers_them(placekind):
    (places := hide_labels(town(300))).write_csv("in.csv")
    options = ["--fill", "--precision", "0.98"]
    done = placekind("places", "annotate", "in.csv", "-o", "out.csv", *options)
    out = pl.read_csv("out.csv")
    is_filled = places["category"].is_null() & ~out["needs_review"]
    assert f"written into the label column: {is_filled.sum()}\n" in done.err
    assert (out["label_filled"] == is_filled).all()
    assert out["category"].equals(out["predicted_category"].zip_with(is_filled, places["category"]))
    placekind("places", "annotate", "out.csv", "-o", "again.csv", *options)
    assert pl.read_csv("again.csv").filter(is_filled)["label_filled"].all()
    (model := PlaceClassifier()).count("out.csv")
    assert model.summary.rechecked == is_filled.sum()


def test_a_streamed_file_is_filled_too(place_model, tmp_path, monkeypatch):
    place_model.save(tmp_path / "model")
    places = hide_labels(town(30, seed=1))
    places.write_parquet(file := tmp_path / "in.parquet")
    monkeypatch.setattr(PlaceClassifier.model_class, "rows_per_chunk", 8)
    annotate_file(tmp_path / "model", file, tmp_path / "out.parquet", fill=True)
    out = pl.DataFrame(pq.read_table(tmp_path / "out.parquet"))
    assert out["category"].equals(place_model.annotate(places, fill=True)["category"])
    assert out["category"].null_count() < places["category"].null_count()


def test_a_table_with_no_label_column_gets_one(place_model):
    assert place_model.annotate("Kalomi Bank", fill=True)["category"].to_list() == ["bank"]


def test_a_model_of_another_list_does_not_fill(place_model):
    places = hide_labels(town(30)).with_columns(pl.col("category") + " kind")
    with pytest.raises(PlacekindError, match="two lists"):
        place_model.annotate(places, fill=True)
