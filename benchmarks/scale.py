"""Time streaming, Ray and training on tiled copies of some cities.

The folder holds Parquet files with the columns name, lon, lat, category and split.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pyarrow.parquet as pq
from measure import print_table, run_python

import placekind

TILE_DEGREES, TILES = 2.0, 4
MIN_CATEGORIES = 2_000


def tile(rows: pl.DataFrame, number: int, language: int = 0) -> pl.DataFrame:
    """A copy further east. Another `language` has its own categories, and its letters swapped."""
    if language:
        rng, swaps = np.random.default_rng(language), {}
        han = sorted(set("".join(rows["name"].str.replace_all(r"\P{Han}", ""))))
        for letters in (list("abcdefghijklmnopqrstuvwxyz"), han):
            swaps |= dict(zip(letters, rng.permutation(letters).tolist(), strict=True))
        table = str.maketrans(swaps | {a.upper(): b.upper() for a, b in swaps.items()})
        names = pl.Series([name.translate(table) for name in rows["name"]])
        rows = rows.with_columns(name=names, category=pl.col("category") + f" {language}")
    return rows.with_columns(lon=(pl.col("lon") + number * TILE_DEGREES + 180) % 360 - 180)


def scattered(rows: pl.DataFrame, count: int) -> Iterator[pl.DataFrame]:
    """In no order, each moved by some metres. All have labelled neighbours to look at."""
    rng = np.random.default_rng(0)
    for first in range(0, count, 100_000):
        drawn = rows.select("name", "lon", "lat")[rng.integers(len(rows), size=100_000)]
        moves = rng.normal(scale=2e-4, size=(2, len(drawn)))
        moved = drawn.with_columns(pl.col("lon") + moves[0], pl.col("lat") + moves[1])
        yield moved.with_row_index("id", first)[: count - first]


def write(tables: Iterator[pl.DataFrame], path: Path) -> Path:
    first = next(tables).to_arrow()
    with pq.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table.to_arrow())
    return path


def command(*arguments: object) -> str:
    return "{:.1f} s, {:.2f} GB".format(*run_python("-m", "placekind", "places", *arguments, "-q"))


def with_a_killed_worker(*arguments: object) -> str:
    start, killed = time.perf_counter(), False
    line = [sys.executable, "-m", "placekind", "places", *map(str, arguments), "-q"]
    with subprocess.Popen(line) as run:
        while run.poll() is None and not killed:
            time.sleep(1)
            for child in psutil.Process(run.pid).children(recursive=True):
                with suppress(psutil.Error):  # It has just ended.
                    # Loading the model takes two seconds, so after four it is at work.
                    is_worker = "MapWorker" in " ".join(child.cmdline())
                    if is_worker and child.cpu_times().user > 4 and not killed:
                        child.kill()
                        killed = True
    assert killed, "The run ended before a worker could be killed."
    assert run.returncode == 0
    return f"{time.perf_counter() - start:.1f} s"


def differences(path: Path, expected: pl.DataFrame) -> str:
    found = pl.DataFrame(placekind.read_table(path))
    assert found["id"].equals(expected["id"])
    other = (found["predicted_category"] != expected["predicted_category"]).sum()
    return f"{other} rows; {(found['confidence'] - expected['confidence']).abs().max():.4f}"


def prediction(city: pl.DataFrame, scratch: Path, count: int) -> dict[str, str]:
    tiles, model = pl.concat(tile(city, number) for number in range(TILES)), scratch / "model"
    placekind.PlaceClassifier().fit(tiles.filter(pl.col("split") != "test")).save(model)
    figures = {}
    for rows in (10 * count, count):
        source, output = (
            write(scattered(tiles, rows), scratch / "in.parquet"),
            scratch / "out.parquet",
        )
        figures[f"{rows:,} places, streamed"] = command(
            "annotate", source, "--model", model, "-o", output
        )
    expected = placekind.load(model).annotate(pl.read_parquet(source))
    on_ray = ("annotate", source, "--model", model, "-o", scratch / "out", "--ray", "local")
    figures[f"{count:,} places on Ray, with a worker killed"] = with_a_killed_worker(*on_ray)
    for name, path in {"streamed": output, "Ray": scratch / "out"}.items():
        figures[f"Other category; most change in confidence: {name}"] = differences(path, expected)
    return figures


def training(cities: pl.DataFrame, scratch: Path, count: int) -> dict[str, str]:
    languages = -(-MIN_CATEGORIES // cities["category"].n_unique())
    copies = max(languages, -(-count // (cities["split"] != "test").sum()))
    world = pl.concat(tile(cities, number, number % languages) for number in range(copies))
    world = world.sample(fraction=1, shuffle=True, seed=0)
    tested, figures = world.filter(split="test")[:20_000], {}
    for rows in (count // 10, count):
        taught = world.filter(pl.col("split") != "test")[:rows]
        taught.write_parquet(scratch / "train.parquet")
        name = f"Train on {rows:,} places, in {taught['category'].n_unique():,} categories"
        figures[name] = command("train", scratch / "train.parquet", "-o", scratch / "model")
        model = placekind.load(scratch / "model")
        right = (model.predict(tested) == tested["category"].to_numpy()).mean()
        source = write(scattered(world, count), scratch / "in.parquet")
        took = command(
            "annotate", source, "--model", scratch / "model", "-o", scratch / "o.parquet"
        )
        figures[f"The model of {rows:,}: accuracy; {count:,} places"] = f"{right:.1%}; {took}"
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--cities", nargs="+", default=["berlin", "melbourne", "xian"])
    parser.add_argument("--only", choices=["prediction", "training"])
    arguments = parser.parse_args()
    cities = [placekind.read_places(arguments.folder / f"{c}.parquet") for c in arguments.cities]
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.only != "training":
            figures = prediction(max(cities, key=len), Path(scratch), arguments.rows)
            print_table("Prediction", {"Whole process": figures})
        if arguments.only != "prediction":
            figures = training(pl.concat(cities), Path(scratch), arguments.rows)
            print_table("Training", {"Whole process": figures})


if __name__ == "__main__":
    main()
