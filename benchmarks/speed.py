"""Time `fast` beside fastText, in training and on a million places.

The folder holds Parquet files with the columns name, lon, lat, category and split.
"""

import argparse
import json
import tempfile
from functools import partial
from pathlib import Path
from timeit import timeit

import numpy as np
import polars as pl
from measure import print_table, run_python
from peers import FastText, texts_and_labels

import placekind

FASTTEXT = {"ngrams": (2, 5), "epochs": 15}  # What tuning chose for the cities in Latin letters.
PLACES = "-m", "placekind", "places"


def drawn(rows: pl.DataFrame, count: int) -> pl.DataFrame:
    """Draw rows at random, and move them by some metres. All have labelled neighbours."""
    rng = np.random.default_rng(0)
    chosen = rows.select("name", "lon", "lat")[rng.integers(len(rows), size=count)]
    moves = rng.normal(scale=2e-4, size=(2, count))
    return chosen.with_columns(
        (pl.col("lon") + moves[0]).round(7), (pl.col("lat") + moves[1]).round(7)
    )


def distinct(rows: pl.DataFrame, count: int) -> pl.DataFrame:
    """Give drawn rows names that do not repeat: half of one name, and half of another."""
    name = pl.col("name")
    half = name.str.len_chars() // 2
    joined = name.str.head(half).shuffle(0) + name.str.slice(half)
    folded = name.str.to_lowercase().str.replace_all(r"\d", "0")
    return drawn(rows, 2 * count).with_columns(joined).filter(folded.is_first_distinct())[:count]


def timed(rows: pl.DataFrame, count: int, folder: Path) -> dict[str, str]:
    training, file, model = (
        rows.filter(split="train").drop("split"),
        folder / "t.parquet",
        folder / "m",
    )
    training.write_parquet(file)
    peer = Path(__file__).with_name("peers.py"), "fasttext", file, json.dumps(FASTTEXT)
    figures = {
        "Train: fastText": "{:.1f} s, {:.1f} GB".format(*run_python(*peer)),
        "Train: `fast`": "{:.1f} s, {:.1f} GB".format(
            *run_python(*PLACES, "train", file, "-o", model, "-q")
        ),
    }
    fasttext, listed = FastText(*texts_and_labels(training), **FASTTEXT), folder / "list.txt"
    listed.write_text("\n".join(fasttext.categories), "utf-8")

    def annotate(source: Path, *options: object) -> tuple[float, float]:
        return run_python(
            *PLACES, "annotate", source, *options, "-o", source.with_stem("out"), "-q"
        )

    every = {
        "`--model`": ("parquet", "--model", model),
        "`--model`, CSV": ("csv", "--model", model),
        "no labels": ("parquet",),
        "no labels, the city's list": ("parquet", "--categories", listed),
        "no labels, Overture's list": ("parquet", "--categories", "overture"),
    }
    repeating = {name: every[name] for name in ("`--model`", "no labels")}
    for names, make, runs in ("New", distinct, every), ("Repeated", drawn, repeating):
        big = make(rows, count)
        peer_seconds = timeit(
            partial(fasttext.model.predict, fasttext.lines(big["name"])), number=1
        )
        figures[f"{names} names: fastText's `predict` alone"] = f"{peer_seconds:.1f} s"
        for name, (suffix, *options) in runs.items():
            placekind.write_table(big, source := folder / f"in.{suffix}")
            seconds, peak = annotate(source, *options)
            figures[f"{names} names: {name}"] = (
                f"{seconds:.1f} s ({peer_seconds / seconds:.1f}), {peak:.1f} GB"
            )

    big.head(10).write_csv(source := folder / "in.csv")
    for name in repeating:
        seconds = np.median([annotate(source, *every[name][1:])[0] for _ in range(5)])
        figures[f"Ten rows, from a cold process: {name}"] = f"{seconds:.2f} s"
    predict, records = placekind.load(model).predict, big.head(1_000).to_dicts()
    seconds = np.median([timeit(partial(predict, record), number=1) for record in records])
    return figures | {"One place, `predict`, the median": f"{1e3 * seconds:.2f} ms"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--cities", nargs="+", default=["berlin", "melbourne"])
    arguments, timings = parser.parse_args(), {}
    for city in arguments.cities:
        rows = placekind.read_places(arguments.folder / f"{city}.parquet")
        with tempfile.TemporaryDirectory() as folder:
            timings[city] = timed(rows, arguments.rows, Path(folder))
    print_table("Whole processes, and in brackets the rate over fastText's", timings)


if __name__ == "__main__":
    main()
