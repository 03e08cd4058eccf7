import errno
import json
import subprocess
import sys
import threading

import polars as pl
import pyarrow.parquet as pq
import pytest
from filelock import FileLock
from towns import WORDS, hide_labels, town

from placekind import (
    PlaceClassifier,
    PlacekindError,
    PostClassifier,
    annotate_file,
    read_table,
    write_table,
)
from placekind.bulk import stream
from placekind.bulk.parts import Parts

KILLED = """
import os, sys
import placekind
from placekind.bulk import parts
placekind.PlaceClassifier.model_class.rows_per_chunk = 64
complete = parts.Parts.complete
parts.Parts.complete = lambda p, n, s: os.kill(os.getpid(), 9) if n == 2 else complete(p, n, s)
placekind.annotate_file(*sys.argv[1:])
"""


@pytest.fixture(scope="module")
def model(place_model, tmp_path_factory):
    place_model.save(folder := tmp_path_factory.mktemp("saved") / "model")
    return folder


@pytest.fixture(autouse=True)
def chunks(monkeypatch):
    """Make chunks small, and list the length of each block that is predicted."""
    monkeypatch.setattr(PlaceClassifier.model_class, "rows_per_chunk", 64)
    lengths, complete = [], Parts.complete

    def watched(parts, number, summary):
        lengths.append(summary.rows)
        complete(parts, number, summary)

    monkeypatch.setattr(Parts, "complete", watched)
    return lengths


@pytest.fixture
def city(tmp_path):
    hide_labels(town(300, seed=1)).with_row_index("id").write_csv(tmp_path / "city.csv")
    return tmp_path / "city.csv"


def assert_same(path, expected):
    write_table(expected, whole := path.with_stem("whole"))
    ours, theirs = (pl.DataFrame(read_table(p).drop_columns("alternatives")) for p in (path, whole))
    assert ours.drop("confidence").equals(theirs.drop("confidence"))
    gaps = ours["confidence"].cast(float) - theirs["confidence"].cast(float)
    assert gaps.abs().max() < 2e-4


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        (".csv", ".csv"),
        (".parquet", ".geoparquet"),
        (".jsonl", ".parquet"),
        (".geoparquet", ".geojson"),
        (".gpkg", ".jsonl"),
        (".geojson", ".gpkg"),
        (".csv", ".xlsx"),
    ],
)
def test_chunks_give_what_one_pass_does(given, wanted, city, model, place_model, chunks, tmp_path):
    write_table(read_table(city), source := tmp_path / f"in{given}")
    summary = annotate_file(model, source, tmp_path / f"out{wanted}")
    assert chunks == [64, 64, 64, 64, 44]
    assert_same(tmp_path / f"out{wanted}", place_model.annotate(source))
    assert str(summary) == str(place_model.summary)
    assert not list(tmp_path.glob(".*"))


def test_the_next_chunk_is_read_and_the_last_is_written_while_one_is_predicted(
    city, model, monkeypatch
):
    read, written = threading.Semaphore(0), threading.Semaphore(0)
    save, load, answered, waits = stream.save_chunk, stream.load_chunk, stream.answered, []

    def waiting(model, rows):
        if not waits:  # For the first block's own chunk, and then for the next.
            waits.extend(read.acquire(timeout=30) for _ in range(2))
        else:
            waits.append(written.acquire(timeout=30))
        return answered(model, rows)

    monkeypatch.setattr(stream, "save_chunk", lambda *chunk: (save(*chunk), read.release()))
    monkeypatch.setattr(stream, "load_chunk", lambda path: written.release() or load(path))
    monkeypatch.setattr(stream, "answered", waiting)
    annotate_file(model, city, city.with_name("out.csv"))
    assert waits == [True] * 6


@pytest.mark.usefixtures("no_text_model")
def test_a_list_that_is_too_long_for_a_files_name_streams(placekind, chunks):
    town(100).drop("category").write_csv("in.csv")
    listed = ",".join(["bank", *(f"school of kind {number}" for number in range(20))])
    assert (
        placekind("places", "annotate", "in.csv", "--categories", listed, "-o", "o.csv").code == 0
    )
    assert chunks == [64, 36]


def test_a_rows_answer_does_not_depend_on_the_order(city, model, tmp_path):
    pl.read_csv(city).sort("lon").write_csv(tmp_path / "sorted.csv")
    for name in ("city", "sorted"):
        annotate_file(model, tmp_path / f"{name}.csv", tmp_path / f"{name}-out.csv")
    unsorted = pl.read_csv(tmp_path / "sorted-out.csv").sort("id")
    assert_same(tmp_path / "city-out.csv", unsorted)
    by_neighbours = unsorted.filter(pl.col("category").is_in(["boat", "stall"]))
    assert (by_neighbours["predicted_category"] == by_neighbours["category"]).mean() > 0.9


@pytest.mark.parametrize("cut", [None, "arrow", "json"])
def test_a_killed_run_resumes_with_no_row_lost_or_doubled(cut, city, model, place_model, chunks):
    output = city.with_name("out.csv")
    assert subprocess.run([sys.executable, "-c", KILLED, model, city, output]).returncode != 0
    assert not output.exists()
    if cut:
        [part] = city.parent.glob(f".*/*/part-000001.{cut}")
        part.write_bytes(part.read_bytes()[:100])
    assert annotate_file(model, city, output).rows == 300
    assert chunks == [64] * bool(cut) + [64, 64, 44]
    assert_same(output, place_model.annotate(city))
    assert not list(city.parent.glob(".*"))


@pytest.mark.parametrize("change", ["none", "input", "precision"])
def test_a_full_disk_leaves_the_old_output_and_only_true_parts_are_used_again(
    change, city, model, chunks, monkeypatch
):
    def fill_up(tables, draft, path):
        draft.write_text("id,name\n")
        raise OSError(errno.ENOSPC, "No space left on device")

    (output := city.with_name("out.csv")).write_text("earlier")
    with monkeypatch.context() as patch:
        patch.setattr("placekind.tables.formats.delimited.write", fill_up)
        with pytest.raises(PlacekindError, match="No space left"):
            annotate_file(model, city, output)
    assert output.read_text() == "earlier"
    assert [path.name for path in city.parent.rglob("*.csv")].count("out.csv") == 1
    chunks.clear()
    if change == "input":
        city.write_text(city.read_text().replace("Bank", "School"))
    annotate_file(model, city, output, precision=0.99 if change == "precision" else None)
    assert (sum(chunks), len(read_table(output))) == (0 if change == "none" else 300, 300)


def test_two_runs_cannot_share_an_output(city, model):
    with FileLock(city.with_name(".out.csv.partial") / "lock"):  # noqa: SIM117
        with pytest.raises(PlacekindError, match="Another run"):
            annotate_file(model, city, city.with_name("out.csv"))


def test_records_may_change_their_keys_and_types_along_the_way(model, tmp_path):
    records = [{"name": "Bank", "lon": 24.9, "lat": 60.2, "floor": 1, "rooms": None}] * 64
    records += [{"name": "School", "floor": "top", "rooms": 3, "late": True}] * 3
    (tmp_path / "in.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    annotate_file(model, tmp_path / "in.jsonl", tmp_path / "out.jsonl")
    out = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert all(given.items() <= own.items() for given, own in zip(records, out, strict=True))
    assert out[-1]["predicted_category"] == "school"


def test_a_folder_of_parquet_is_read_across_files_and_row_groups(city, model, chunks, tmp_path):
    table = read_table(city)
    for number, rows in enumerate([table[:0], table[:100], table[100:]]):
        (folder := tmp_path / "in" / f"batch={number}").mkdir(parents=True)
        pq.write_table(rows, folder / "part.parquet", row_group_size=30 * number or None)
    annotate_file(model, tmp_path / "in", tmp_path / "out.parquet")
    out = read_table(tmp_path / "out.parquet")
    assert out["id"].to_pylist() == table["id"].to_pylist()
    assert out["batch"].to_pylist() == ["1"] * 100 + ["2"] * 200
    assert max(chunks) <= 64


def test_posts_stream_too(post_model, new_posts, chunks, tmp_path, monkeypatch):
    monkeypatch.setattr(PostClassifier.model_class, "rows_per_chunk", 16)
    post_model.save(tmp_path / "model")
    new_posts.write_csv(tmp_path / "posts.csv")
    annotate_file(tmp_path / "model", tmp_path / "posts.csv", tmp_path / "out.csv")
    assert chunks == [16, 14]
    assert_same(tmp_path / "out.csv", post_model.annotate(tmp_path / "posts.csv"))


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".parquet"])
def test_a_column_of_the_users_in_a_late_chunk_is_not_mixed_with_ours(suffix, model, tmp_path):
    records = [{"name": "Bank", "lon": 24.9, "lat": 60.2, "floor": 1}] * 64
    records += [{"name": "Bank", "floor": 1.5, "confidence": 7}]
    (tmp_path / "in.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    annotate_file(model, tmp_path / "in.jsonl", tmp_path / f"out{suffix}")
    out = read_table(tmp_path / f"out{suffix}").to_pydict()
    assert [float(cell) for cell in out["confidence"] if cell] == [7]
    assert all(0 < float(cell) <= 1 for cell in out["placekind_confidence"])
    if suffix == ".csv":
        assert (out["floor"][0], out["floor"][-1]) == ("1", "1.5")
    if suffix == ".jsonl":
        first = (tmp_path / "out.jsonl").read_text().splitlines()[0]
        written = json.dumps(records[0], separators=(",", ":"))
        assert first.startswith(written[:-1] + ',"predicted_category"')


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_an_input_that_is_rewritten_meanwhile_stops_the_run(suffix, city, model, monkeypatch):
    write_table(table := read_table(city), source := city.with_name(f"in{suffix}"))
    write_table(table[:70], shorter := city.with_name(f"shorter{suffix}"))
    monkeypatch.setattr(Parts, "complete", lambda *_: source.write_bytes(shorter.read_bytes()))
    with pytest.raises(PlacekindError, match="has changed while it was being read"):
        annotate_file(model, source, city.with_name("out.csv"))
    assert not city.with_name("out.csv").exists()


def test_the_model_is_never_overwritten(city, model):
    before = (model / "placekind.json").read_bytes()
    with pytest.raises(PlacekindError, match="part of a model"):
        annotate_file(model, city, model / "placekind.json")
    assert (model / "placekind.json").read_bytes() == before


@pytest.mark.usefixtures("no_text_model")
@pytest.mark.parametrize("late_labels", [0, 60])
def test_a_long_table_streams_without_a_model_unless_it_has_labels(
    late_labels, placekind, chunks, monkeypatch, tmp_path
):
    monkeypatch.setattr(PlaceClassifier.model_class, "rows_per_chunk", 150)
    places, row = town(400, seed=1).with_row_index("id"), pl.int_range(400)
    given = places.with_columns(category=pl.when(row >= 400 - late_labels).then("category"))
    given.write_csv(tmp_path / "in.csv")
    listed = ",".join(places["category"].unique().sort())
    run = placekind("places", "annotate", "in.csv", "--categories", listed, "-o", "out.csv")
    assert run.code == 0
    assert chunks == [150, 150, 100][: 2 if late_labels else None]
    out = pl.read_csv(tmp_path / "out.csv", infer_schema_length=None)
    whole = PlaceClassifier(categories=listed).fit_annotate(given)
    assert out["id"].to_list() == list(range(400))
    assert out["predicted_category"].null_count() == late_labels
    is_same = out["predicted_category"].eq_missing(whole["predicted_category"])
    assert is_same.filter(places["category"].is_in(list(WORDS))).all()
    assert is_same.all() or not late_labels
    assert not list(tmp_path.glob(".*"))


@pytest.mark.usefixtures("no_text_model")
@pytest.mark.parametrize("count", [240, 700])
def test_with_no_labels_the_answers_do_not_depend_on_how_the_table_is_saved(
    count, placekind, monkeypatch, tmp_path
):
    monkeypatch.setattr(PlaceClassifier.model_class, "rows_per_chunk", 250)
    brand = pl.when(pl.int_range(count) == 200).then(pl.lit("Starbucks"))
    places = town(count, seed=1).drop("category").with_columns(brand=brand)

    def answers(name):
        assert placekind("places", "annotate", name, "-o", "out.parquet").code == 0
        return pl.read_parquet(tmp_path / "out.parquet").drop(places.columns)

    places.write_csv(tmp_path / "in.csv")
    expected = answers("in.csv")
    places.write_parquet(tmp_path / "groups.parquet", row_group_size=170)
    assert answers("groups.parquet").equals(expected)
    monkeypatch.setattr("placekind.tables.chunks.BYTES_PER_CHUNK", 5_000)
    places.write_parquet(tmp_path / "wide.parquet")
    places.write_ndjson(tmp_path / "wide.jsonl")
    for name in ("wide.parquet", "wide.jsonl"):
        assert answers(name).equals(expected)


def test_many_places_get_their_own_answers_though_they_are_taken_by_area(place_model, monkeypatch):
    places = town(300, seed=1).with_columns(lon=pl.when(pl.int_range(300) % 7 > 0).then("lon"))
    expected = place_model.annotate(places)
    monkeypatch.setattr("placekind.places.training.MAX_BATCH", 70)
    found = place_model.annotate(places)
    assert found["predicted_category"].equals(expected["predicted_category"])
    assert (found["confidence"] - expected["confidence"]).abs().max() < 2e-4
