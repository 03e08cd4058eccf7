import os
import subprocess
import sys

import pyarrow as pa
import pytest
from towns import town

from placekind import PlacekindError, write_table
from placekind.outputs import atomic, check_output


def write_then_fail(path, error):
    with atomic(path) as draft:
        draft.write_text("half")
        raise error


@pytest.mark.parametrize(
    ("error", "reported"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "No space left"), PlacekindError)],
)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, error, reported):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(reported):
        write_then_fail(path, error)
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("out.csv", "old")]


def test_a_private_file_stays_private(tmp_path):
    path = tmp_path / "out.csv"
    path.touch(mode=0o600)
    with atomic(path) as draft:
        draft.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_the_input_is_known_under_another_name(tmp_path, link):
    source, other = tmp_path / "in.csv", tmp_path / "other.csv"
    source.touch()
    getattr(other, link)(source)
    with pytest.raises(PlacekindError, match="never overwritten"):
        check_output(other, source=source)


def test_a_killed_runs_draft_goes_with_the_next_run_and_a_live_one_stays(tmp_path):
    script = (
        "import os, pathlib, placekind.outputs\n"
        "with placekind.outputs.atomic(pathlib.Path('a.csv')) as draft:\n"
        "    draft.write_text('half'); os._exit(1)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=False)
    [killed] = tmp_path.iterdir()
    with atomic(tmp_path / "b.csv") as live:
        live.write_text("b")
        write_table(pa.table({"name": ["c"]}), tmp_path / "c.csv")
        assert not killed.exists()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["b.csv", "c.csv"]


@pytest.mark.parametrize("suffix", [".xlsx", ".gpkg", ".parquet", ".csv", ".geojson"])
@pytest.mark.parametrize("room", [0.1, 0.7, 0.95])
def test_a_disk_that_fills_up_gives_a_message_and_no_file(suffix, room, tmp_path):
    resource = pytest.importorskip("resource")
    write_table(table := town(2_000), whole := tmp_path / f"whole{suffix}")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(room * whole.stat().st_size), limits[1]))
    try:
        with pytest.raises(PlacekindError, match="Cannot write"):
            write_table(table, tmp_path / f"out{suffix}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [whole]


def test_the_output_is_written_though_nobody_reads_the_messages(place_model, tmp_path):
    place_model.save(tmp_path / "model")
    town(5).write_csv(tmp_path / "in.csv")
    reader, writer = os.pipe()
    os.close(reader)
    command = "-m placekind places annotate in.csv --model model -o out.csv"
    subprocess.run(
        [sys.executable, *command.split()], cwd=tmp_path, stdout=writer, stderr=writer, check=True
    )
    os.close(writer)
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 6
