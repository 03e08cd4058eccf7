import re
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from towns import town

import placekind
from placekind import PlaceClassifier, PlacekindError
from placekind.errors import for_python

NAMES, KINDS = ["Corner Bakery", "City Pharmacy"], ["shop=bakery", "amenity=pharmacy"]


@pytest.mark.parametrize(
    "kind", [list, pa.array, pl.Series, pd.Series, lambda n: pa.chunked_array([n])]
)
def test_names_are_predicted_without_fit_from_any_kind_of_column(kind):
    assert list(PlaceClassifier().predict(kind(NAMES))) == KINDS


def test_a_column_comes_back_as_a_table_of_its_library(place_model):
    annotated = place_model.annotate(pd.Series(NAMES, index=[7, 3]))
    assert annotated.loc[7, "predicted_category"] == "bakery"
    assert place_model.annotate(pa.array(NAMES))["predicted_category"][0].as_py() == "bakery"


def test_a_column_of_structs_and_a_query_are_tables(place_model):
    places = town(20).drop("category")
    expected, structs = list(place_model.predict(places)), places.to_struct()
    for table in (structs, structs.to_arrow(), duckdb.from_arrow(places.to_arrow())):
        assert list(place_model.predict(table)) == expected


def test_a_bare_string_is_a_name_unless_it_is_meant_as_a_file(place_model):
    for name in ("Corner Bakery", "A/S Bakery", "Bakery.com", "Bakery " * 100):
        assert list(place_model.predict(name)) == ["bakery"]
    assert place_model.annotate("Corner Bakery")["name"].to_list() == ["Corner Bakery"]
    for path in ("citty.csv", "city.CSV.gz", "export.zip", "parts/"):
        with pytest.raises(PlacekindError, match="There is no file"):
            place_model.predict(path)
    with pytest.raises(PlacekindError, match="There is no file"):
        PlaceClassifier().fit("Corner Bakery")


@pytest.mark.parametrize("convert", [pl.DataFrame, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow])
def test_count_gives_the_kind_of_table_that_it_got(convert):
    places = convert(town(50))
    counts = PlaceClassifier().count(places)
    assert type(counts) is type(places)
    assert pl.DataFrame(counts)["estimate"].sum() == 50


def test_dir_lists_the_public_names():
    assert dir(placekind) == sorted(placekind.__all__)


def test_a_notice_is_given_once_and_in_pythons_words(caplog):
    for name in NAMES:
        PlaceClassifier().predict(name)
    [notice] = caplog.messages
    assert "`categories=`" in notice
    assert "--" not in notice


def test_the_command_names_its_own_options(placekind):
    Path("a.csv").write_text("name\nCorner Bakery\n")
    assert "--lon-column" in placekind("places", "annotate", "a.csv", "-o", "b.csv").err


def test_only_options_are_reworded_and_never_the_users_text():
    said = """The model's 'Tea --shop' is odd. Add --category-column "Kind", or use --swap-axes."""
    assert for_python(said) == (
        "The model's 'Tea --shop' is odd. Add `columns={'category': 'Kind'}`, or use "
        "`open_table(swap_axes=...)`."
    )


def test_an_error_says_what_its_options_are_in_python():
    note = "In Python, --name-column is `columns={'name': ...}`"
    with pytest.raises(PlacekindError, match=re.escape(note)):
        PlaceClassifier().predict(town(5).rename({"name": "sign"}))


def test_the_manuals_duckdb_function_works(monkeypatch):
    root = Path(__file__).parents[2]
    blocks = re.findall(r"(?s)```python\n(.*?)```", (root / "docs/everyday.md").read_text("utf-8"))
    monkeypatch.chdir(root)
    exec(next(block for block in blocks if "create_function" in block), names := {})
    query = "SELECT kind(name) FROM (VALUES ('Corner Bakery'), (NULL), ('City Pharmacy')) t(name)"
    assert names["db"].sql(query).fetchall() == [(KINDS[0],), (None,), (KINDS[1],)]


def test_another_providers_labels_are_compared_by_meaning(place_model):
    names = {"bakery": "Bakeries", "bank": "Banks", "school": "Schools", "pharmacy": "Chemist"}
    places = town(80, seed=1).filter(pl.col("category").is_in(list(names)))
    place_model.annotate(places)
    agreeing = place_model.summary.agreeing
    theirs = places.with_columns(pl.col("category").replace(names))
    place_model.annotate(theirs)
    assert place_model.summary.agreeing == place_model.summary.by_meaning == agreeing > 40
    assert "the same meaning under another name" in str(place_model.summary)
    place_model.annotate(theirs.filter(category="Banks").with_columns(category=pl.lit("Schools")))
    assert place_model.summary.agreeing == 0


def test_no_names_give_no_answers():
    assert len(PlaceClassifier().predict([])) == 0
