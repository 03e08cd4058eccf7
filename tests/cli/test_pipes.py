import io
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl
import pytest
from towns import hide_labels, town

from placekind.places.model import PlaceModel


@pytest.fixture
def pipe(placekind, monkeypatch, tmp_path):
    """Run the command on some standard input, and check that it leaves no file behind."""
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))

    def run(text, *arguments):
        data = text if isinstance(text, bytes) else text.encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        done = placekind(*arguments)
        assert not list(scratch.iterdir())
        assert str(scratch) not in done.err
        return done

    return run


@pytest.mark.parametrize("job", ["annotate", "audit", "count", "convert"])
def test_a_pipe_gives_what_a_file_gives(pipe, placekind, job):
    text = hide_labels(town(30)).write_csv()
    Path("in.csv").write_text(text)
    assert placekind("places", job, "in.csv", "-o", "out.csv").code == 0
    assert pipe(text, "places", job, "-", "-o", "-").out == Path("out.csv").read_text("utf-8-sig")


def test_a_long_pipe_is_annotated_a_block_at_a_time(pipe, place_model, monkeypatch):
    place_model.save("model")
    places, lengths, answer = town(250, seed=1).drop("category"), [], PlaceModel.answer
    monkeypatch.setattr(PlaceModel, "rows_per_chunk", 100)
    monkeypatch.setattr(PlaceModel, "answer", lambda m, r: lengths.append(len(r)) or answer(m, r))
    done = pipe(places.write_csv(), "places", "annotate", "-", "-o", "-", "--model", "model")
    assert lengths == [100, 100, 50]
    assert pl.read_csv(done.out.encode())[places.columns].equals(places)


def test_a_model_is_trained_from_a_pipe_and_a_list_is_read_from_one(pipe):
    assert pipe(town(40).write_csv(), "places", "train", "-", "-o", "model").code == 0
    assert Path("model/placekind.json").is_file()
    assert "shop=bakery" in pipe("category\nbakery\nbank\n", "categories", "-", "-o", "-").out


def test_a_piped_posts_photos_start_from_the_working_directory(pipe, post_model, new_posts):
    post_model.save("model")
    Path("a.png").write_bytes(Path(new_posts["image"][0]).read_bytes())
    done = pipe("text,image\nhi,a.png\n", "posts", "annotate", "-", "-o", "-", "--model", "model")
    [post] = pl.read_csv(done.out.encode()).to_dicts()
    assert post["photo_problem"] is None
    assert "placekind_photo_folder" not in post


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("", "places annotate - -o -", "standard input is empty"),
        ("name,category\nA,b", "places train - -o -", "writes a folder"),
        ("name\nA", "places count - -o - --report -", "Give --report a path"),
        ("name\nA", "places convert - -o - --write-crosswalk -", "both standard output"),
        ("name\nA", "review -", "Give --decisions"),
    ],
)
def test_mistakes_with_pipes_are_explained(pipe, text, arguments, message):
    done = pipe(text, *arguments.split())
    assert (done.code, done.out) == (2, "")
    assert message in done.err


def test_a_reader_that_stops_early_causes_no_traceback():
    command = [sys.executable, "-m", "placekind", "places", "count", "-", "-o", "-", "-q"]
    ends = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **ends) as process:
        process.stdout.close()
        process.stdin.write(town(20).write_csv().encode())
        process.stdin.close()
        assert process.stderr.read() == b""
