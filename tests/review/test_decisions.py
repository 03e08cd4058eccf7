import re
import sqlite3

import numpy as np
import polars as pl
import pytest
from reviews import annotated, context, review

from placekind import PlacekindError, read_places, read_table, write_table
from placekind.review.export import apply_decisions
from placekind.review.rating import Comparison
from placekind.review.search import match_category
from placekind.review.store import Decision, Store


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "decisions")


def test_the_doubtful_come_first_and_suspicion_outranks_confidence(store):
    assert review(annotated(), store).found()[-1] == 1
    audited = annotated().with_columns(
        suspicion=pl.Series([None, 0.9, 0.1, 0.2, 0.2]), type=pl.lit("x")
    )
    assert review(audited, store).found().tolist() == [1, 3, 4, 2]


def test_the_export_changes_only_what_was_decided(store):
    own = review(annotated(), store)
    for row, category in {2: "cafe", 3: " Bank ", 4: None}.items():
        own.decide(row, category)
    out = own.reviewed_table()
    assert out["type"].to_list() == [" Bank", None, "cafe", "Bank", None]
    assert out["review_decision"].to_list() == [None, None, "accepted", "corrected", "skipped"]
    assert out["needs_review"].to_list() == [False, False, False, False, True]
    untouched = ["id", "name", "lon", "predicted_category", "confidence"]
    assert out.select(untouched).equals(annotated().select(untouched))
    assert own.next_open() == 1


def test_undo_goes_back_one_step_at_a_time_even_after_a_restart(store):
    first = review(annotated(), store)
    first.decide(2, "cafe")
    first.decide(2, "pub", seen="cafe")
    first.decide_all(np.array([3, 4]), pl.Series(["bar", "pub"]), first.revision)
    again = review(annotated(), Store(store.path))
    assert again.reviewed_table()["type"][2:].to_list() == ["pub", "bar", "pub"]
    assert again.undo() == [3, 4]
    assert again.undo() == [2]
    assert again.reviewed_table()["type"][2:].to_list() == ["cafe", None, None]
    again.undo()
    assert store.decisions() == []
    with pytest.raises(PlacekindError, match="nothing to undo"):
        again.undo()


def test_another_process_cannot_overwrite_what_it_has_not_seen(store):
    one, other = review(annotated(), store), review(annotated(), store)
    shown = other.revision
    one.decide(2, "pub")
    with pytest.raises(PlacekindError, match="is now 'pub'"):
        other.decide(2, "cafe")
    with pytest.raises(PlacekindError, match="have changed"):
        other.decide_all(np.array([2]), pl.Series(["cafe"]), shown)
    assert [decision.category for decision in store.decisions()] == ["pub"]


@pytest.mark.parametrize(
    ("typed", "category", "near"),
    [
        ("Fast Food", "amenity=fast_food", []),
        ("CAFE", "Food > Café", []),
        ("resturant", None, ["amenity=restaurant"]),
        ("bakery", None, ["shop=bakery", "craft=bakery"]),
        ("shop=bakery", "shop=bakery", []),
        ("amenity=bakery", None, ["shop=bakery", "craft=bakery"]),
        ("zoo", None, []),
    ],
)
def test_typing_finds_a_category_or_offers_the_near_ones(typed, category, near):
    known = [
        "amenity=fast_food",
        "amenity=restaurant",
        "shop=bakery",
        "craft=bakery",
        "Food > Café",
    ]
    assert match_category(typed, known) == (category, near)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".geojson", ".gpkg"])
def test_decisions_follow_their_rows_into_another_order_and_format(suffix, store, tmp_path):
    review(annotated(), store).decide(2, "=pub")
    original = annotated().reverse().select("name", "lon", "lat", "type")
    write_table(original, tmp_path / f"in{suffix}")
    out = apply_decisions(context(tmp_path / f"in{suffix}").table, store.decisions())
    write_table(out, tmp_path / f"out{suffix}")
    labels = read_places(tmp_path / f"out{suffix}")["category"]
    assert labels.to_list() == [None, None, "=pub", None, "Bank"]


@pytest.mark.parametrize("labels", [[{"primary": "bank"}, *[None] * 4], None])
def test_nested_or_absent_labels_get_a_plain_column(labels, store):
    table = annotated().drop("type")
    table = table.with_columns(taxonomy=pl.Series(labels)) if labels else table
    own = review(table, store)
    own.decide(2, "cafe")
    out = own.reviewed_table()
    assert out.select(table.columns).drop("needs_review").equals(table.drop("needs_review"))
    assert read_places(out)["category"].to_list() == [labels and "bank", None, "cafe", None, None]


def test_a_decision_is_not_applied_to_a_row_that_has_changed(store):
    review(annotated(), store).decide(2, "pub")
    renamed = annotated().with_columns(pl.col("name").replace("Unsure", "Other"))
    assert "pub" not in apply_decisions(context(renamed).table, store.decisions())["type"]


def test_another_file_or_a_newer_one_is_refused_and_left_alone(store, tmp_path):
    store.decide(Decision("key", "skipped", None))
    sqlite3.connect(store.path).execute("PRAGMA user_version = 3")
    with pytest.raises(PlacekindError, match="Upgrade placekind"):
        Store(store.path)
    write_table(annotated(), tmp_path / "city.gpkg")
    with pytest.raises(PlacekindError, match="not a file of decisions"):
        Store(tmp_path / "city.gpkg")
    assert len(read_table(tmp_path / "city.gpkg")) == 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("plain.csv", "nothing to review"),
        ("out.csv --export new.csv", "There are no decisions"),
        ("out.csv --export out.csv", "never overwritten"),
        ("out.csv --compare out.csv", "the same file"),
        ("out.csv --tiles javascript:alert(1)", "--tiles must be"),
    ],
)
def test_a_mistake_is_explained(arguments, message, placekind, tmp_path):
    annotated().write_csv(tmp_path / "out.csv")
    annotated()[:, :5].write_csv(tmp_path / "plain.csv")
    run = placekind("review", *arguments.split(), "--no-browser")
    assert (run.code, message in run.err) == (2, True)


@pytest.mark.parametrize(
    "labels",
    [
        ["Money > Bank", None, None, "Food > Bar", None],
        [
            {"primary": "bank", "hierarchy": ["Money", "bank"]},
            None,
            None,
            {"primary": "bar", "hierarchy": ["Food", "bar"]},
            None,
        ],
    ],
)
def test_the_export_has_the_level_of_the_predictions(store, labels):
    predicted = pl.Series([None, "Money", "Food", None, "Food"])
    table = annotated().with_columns(type=pl.Series(labels), predicted_category=predicted)
    own = review(table, store)
    assert own.categories() == ["Food", "Money", "pub"]
    own.decide(2, "Food")
    out = own.reviewed_table()
    is_text = isinstance(labels[0], str)
    assert out["type" if is_text else "category"].to_list() == ["Money", None, "Food", "Food", None]
    assert out["type_in_full" if is_text else "type"].to_list() == labels


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
@pytest.mark.parametrize("typed", ["NA", "NULL", "#N/A"])
def test_a_typed_category_that_looks_like_no_value_stays_a_label(typed, suffix, store, tmp_path):
    reviewing = review(annotated().with_columns(pl.col("type").fill_null("NA")), store)
    reviewing.decide(2, typed)
    reviewing.decide(3, None)
    write_table(reviewing.reviewed_table(), path := tmp_path / f"out{suffix}")
    assert read_places(path)["category"].to_list() == ["Bank", None, typed, None, None]
    assert review(path, Store(tmp_path / "new")).progress()["done"] == 1


def test_a_category_that_would_be_read_back_as_another_is_refused(store):
    with pytest.raises(PlacekindError, match="as one label"):
        review(annotated(), store).decide(2, "bar|pub")


def test_no_output_names_an_absolute_folder(placekind, post_model, tmp_path):
    (tmp_path / "in").mkdir()
    (path := tmp_path / "in/posts.csv").write_text("text,image\npicnic,a.jpg\n")
    out = pl.DataFrame(post_model.annotate(path))
    assert out["placekind_photo_folder"].to_list() == ["in"]
    for name in ("a.csv", "in/a.csv"):
        out.write_csv(tmp_path / name)
    shown, store = context(tmp_path / "a.csv"), Store(tmp_path / "a.csv.decisions")
    review(tmp_path / "a.csv", store).decide(0, "park")
    Comparison(shown, {"a": shown.table, "b": shown.table}, store).rate("a", 0, [(True, True)])
    assert review(tmp_path / "a.csv", store).reviewed_table()[
        "placekind_photo_folder"
    ].to_pylist() == ["in"]
    arguments = "--compare", tmp_path / "in/a.csv", "--export", "scores.csv"
    assert placekind("review", tmp_path / "a.csv", *arguments).code == 0
    assert pl.read_csv("scores.csv")["method"].to_list() == ["1: a.csv", "2: a.csv"]
    assert bytes(tmp_path) not in store.path.read_bytes()


def test_the_patterns_are_the_confusions_that_the_audit_printed(placekind, helsinki, store):
    printed = placekind("places", "audit", helsinki, "-o", "suspects.csv")
    confusions = re.findall(r"(\d+) labelled '(.+)' look like '(.+)'", printed.out + printed.err)
    patterns = review("suspects.csv", store).finder.patterns["rows", "label", "prediction"]
    assert len(confusions) == 10
    assert patterns.cast(pl.String).rows()[:10] == confusions


def test_decisions_made_before_a_tables_positions_could_be_read_still_apply(placekind, tmp_path):
    review(annotated().drop("lon", "lat"), Store(tmp_path / "out.csv.decisions")).decide(2, "pub")
    annotated().write_csv("out.csv")
    assert placekind("review", "out.csv", "--export", "decided.csv").code == 0
    assert pl.read_csv("decided.csv")["type"].to_list() == [" Bank", None, "pub", None, None]
