"""On a real local cluster, which a process of its own starts as the command would."""

import json
import subprocess
import sys
from importlib.metadata import requires

import polars as pl
import pytest
from packaging.requirements import Requirement
from polars.testing import assert_frame_equal
from towns import town

from placekind import read_table, write_table
from placekind.geo.points import area_numbers

SCRIPT = """
import ipaddress, json, os, sys
from pathlib import Path
import placekind, psutil
from placekind.bulk import on_ray

log = Path("log").absolute()

def note(line):
    with log.open("a") as file:
        print(json.dumps(line), file=file)

class Doomed(on_ray._Worker):
    def __init__(self, job):
        super().__init__(job)
        self.batches = 0
        note({"loaded": os.getpid()})

    def __call__(self, batch):
        self.batches += 1
        if self.batches == 2 and "killed" not in log.read_text():
            note({"killed": os.getpid()})
            os.kill(os.getpid(), 9)
        return super().__call__(batch)

on_ray._Worker = Doomed
placekind.PlaceClassifier.model_class.rows_per_chunk = 120
with on_ray.connected("local"):
    for kind in ("places", "posts"):
        summary = placekind.annotate_file(f"{kind}-model", kind, f"{kind}-out", ray="local")
        note({kind: str(summary)})
        assert sys.modules["ray"].is_initialized()  # The program's own Ray is left running.
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    for socket in psutil.net_connections():
        if socket.pid in [process.pid for process in family]:
            address = ipaddress.ip_address(socket.laddr.ip)
            note({"loopback": (getattr(address, "ipv4_mapped", None) or address).is_loopback})
"""


def test_ray_gives_what_one_process_does_even_if_a_worker_is_killed(
    place_model, post_model, new_posts, tmp_path
):
    places = pl.concat([town(400, seed=1), town(200, lon=-70, seed=2)]).sample(
        600, shuffle=True, seed=0
    )
    for number, part in enumerate(places.iter_slices(200)):
        part = part.with_columns(confidence=7) if number == 2 else part
        write_table(part, tmp_path / "places" / f"{number}.geoparquet")
    write_table(new_posts, tmp_path / "posts" / "all.parquet")
    models = {"places": place_model, "posts": post_model}
    for kind, model in models.items():
        model.save(tmp_path / f"{kind}-model")
    subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, check=True, timeout=300)

    log = pl.DataFrame(
        map(json.loads, (tmp_path / "log").read_text().splitlines()), infer_schema_length=None
    )
    for kind, model in models.items():
        out, expected = read_table(tmp_path / f"{kind}-out"), model.annotate(tmp_path / kind)
        ours, theirs = (pl.DataFrame(table).drop("alternatives") for table in (out, expected))
        assert_frame_equal(ours, theirs, abs_tol=2e-4, check_column_order=False)
        assert log[kind].drop_nulls().item() == str(model.summary)
    assert b"geo" in read_table(tmp_path / "places-out" / "part-000005.parquet").schema.metadata
    assert log["killed"].count() >= 1
    assert log["loaded"].count() == log["loaded"].drop_nulls().n_unique()
    assert len(list((tmp_path / "places-out").glob("part-*"))) == 6  # A row group makes two.
    assert log["loopback"].count() > 5
    assert log["loopback"].all()
    assert not list(tmp_path.glob(".*"))


def test_near_places_have_near_area_numbers():
    places = pl.concat([town(50), town(50, lon=25.3), town(50, lon=-70)])
    numbers = area_numbers(places["lon"].to_numpy(), places["lat"].to_numpy())
    assert (numbers.argsort() // 50).tolist() == [0] * 50 + [1] * 50 + [2] * 50


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("city.parquet -o out", "Ray runs a trained model"),
        ("city.csv -o out --model model", "must be Parquet"),
        ("city.parquet -o own --model model", "holds other files"),
    ],
)
def test_a_mistake_is_refused_before_ray_starts(
    arguments, message, placekind, place_model, tmp_path
):
    place_model.save(tmp_path / "model")
    for name in ("city.csv", "city.parquet", "own/part-000000.parquet"):
        write_table(town(5), tmp_path / name)
    assert message in placekind("places", "annotate", *arguments.split(), "--ray", "local").err


def test_the_oldest_ray_allowed_has_tokens():
    [ray] = (
        Requirement(line)
        for line in requires("placekind")
        if line.startswith("ray[") and "'ray'" in line
    )
    assert "2.51.9" not in ray.specifier
