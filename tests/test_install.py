"""The plain install: what it can do, and what it says where it needs an extra."""

import json
import os
import subprocess
import sys

import polars as pl
import pytest

from placekind import extras

# Runs commands and Python calls where no extra's module can be imported, and prints each outcome.
PLAIN = """
import io, json, sys
from contextlib import redirect_stderr, redirect_stdout
from importlib.machinery import PathFinder
absent, commands, calls = json.loads(sys.argv[1])

class Finder(PathFinder):
    @classmethod
    def find_spec(cls, name, *rest):
        return None if name in absent else super().find_spec(name, *rest)

sys.meta_path[sys.meta_path.index(PathFinder)] = Finder
import placekind
from placekind.cli import main

outcomes = {}
for command in commands:
    with redirect_stderr(io.StringIO()) as err, redirect_stdout(io.StringIO()):
        try:
            main(command.split())
        except SystemExit as stop:
            outcomes[command] = stop.code, err.getvalue()
for call in calls:
    try:
        eval(call)
    except placekind.PlacekindError as error:
        outcomes[call] = 2, str(error)
print(json.dumps(outcomes))
"""
MAIN_JOB = [
    "places train city.csv -o model",
    "places annotate city.csv --model model -o out.xlsx",
    "places annotate city.csv --model model -o out.geojson",
    "places annotate out.geojson --categories Food,Shops,Other --category-column none -o a.parquet",
    "places count city.csv -o counts.csv --report counts.html",
    "places audit city.csv -o suspects.csv",
    "places evaluate city.csv",
]
COMMANDS = {
    "places annotate city.csv -o out.gpkg": "geo",
    "places annotate city.csv -o out.csv --method m3pa": "pretrained",
    "places annotate a.parquet -o out --model model --ray local": "ray",
    "places pretrain city.csv -o world": "pretrained",
    "posts annotate city.csv -o out.csv": "pretrained",
    "review suspects.csv --no-browser": "server",
    "serve model": "server",
}
CALLS = {
    "placekind.PostClassifier": "pretrained",
    "placekind.pretrain": "pretrained",
    "placekind.PlaceClassifier('m3pa').fit('city.csv')": "pretrained",
    "placekind.read_table('city.osm')": "geo",
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory, helsinki):
    folder = tmp_path_factory.mktemp("plain")
    pl.read_csv(helsinki).sample(400, seed=0).write_csv(folder / "city.csv")
    (folder / "city.osm").write_text("<osm/>")
    absent = ["sklearn", *(module for modules in extras.MODULES.values() for module in modules)]
    arguments = json.dumps([absent, [*MAIN_JOB, *COMMANDS], [*CALLS]])
    run = subprocess.run(
        [sys.executable, "-c", PLAIN, arguments], cwd=folder, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


@pytest.mark.parametrize("command", MAIN_JOB)
def test_the_main_job_needs_no_extra(outcomes, command):
    code, message = outcomes[command]
    assert code == 0, message


@pytest.mark.parametrize(("asked", "extra"), [*COMMANDS.items(), *CALLS.items()])
def test_a_missing_extra_gives_the_install_command(outcomes, asked, extra):
    code, message = outcomes[asked]
    assert code == 2
    assert f'pip install ".[{extra}]"' in message


def test_only_the_first_run_says_that_it_is_compiling(tmp_path):
    script = (
        "import placekind, polars\n"
        "from placekind.encoders.characters import prepare\n"
        "from placekind.encoders.ngrams import ngrams\n"
        "placekind.show_progress()\n"
        "with placekind.progress.Quiet():\n"
        "    ngrams(prepare(polars.Series(['Aurora'] * 1_000), 9))"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (
        subprocess.run(
            [sys.executable, "-c", script], env=environment, capture_output=True, check=True
        )
        for _ in range(2)
    )
    assert (first.stderr.count(b"Compiling"), second.stderr.count(b"Compiling")) == (1, 0)


def test_help_lists_the_everyday_options_first(placekind):
    text = placekind("places", "annotate", "--help").out
    marks = ["--output", "--categories", "Reading the file:", "--crs", "Advanced:", "--pretrain-"]
    assert sorted(marks, key=text.index) == marks
