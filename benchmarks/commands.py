"""Time every command as a whole process, and the Python call behind it in a process that is warm.

Each file is the large input, and a random part of it the small one. No text comes twice, so the
cache holds none of them.
"""

import argparse
import logging
import tempfile
import time
from pathlib import Path

import polars as pl
from measure import print_table, run_python

import placekind

SMALL = {"places": 1_000, "posts": 200}
LIST = "Eating out,Groceries,Retail,Health,Education,Transport,Other"


def jobs(kind, folder):
    """By name: the share of rows with a label, the command's arguments, and the call."""
    new = placekind.PlaceClassifier if kind == "places" else placekind.PostClassifier
    model, out = folder / "model", ["-o", folder / "out.csv"]
    shared = {
        "annotate, no labels": (0, ["annotate", *out], lambda f: new().fit_annotate(f)),
        "annotate, 80% labelled": (0.8, ["annotate", *out], lambda f: new().fit_annotate(f)),
        "train": (1, ["train", "-o", model], lambda f: new().fit(f).save(model)),
        "annotate --model": (
            0,
            ["annotate", "--model", model, *out],
            lambda f: placekind.load(model).annotate(f),
        ),
        "audit": (1, ["audit", *out], lambda f: new().audit(f)),
        "count, 10% labelled": (0.1, ["count", *out], lambda f: new().count(f)),
        "evaluate": (1, ["evaluate"], lambda f: placekind.evaluate(new(), f)),
    }
    of_places = {
        "annotate --categories": (
            0,
            ["annotate", "--categories", LIST, *out],
            lambda f: new(categories=LIST).fit_annotate(f),
        ),
        "convert": (
            1,
            ["convert", "--categories", LIST, *out],
            lambda f: placekind.convert(f, LIST),
        ),
        "pretrain": (
            1,
            ["pretrain", "-o", folder / "world"],
            lambda f: placekind.pretrain(f, folder / "world"),
        ),
    }
    return shared | of_places if kind == "places" else shared


def written(rows, share, path):
    rows = rows.with_columns(pl.when(pl.int_range(pl.len()) < share * len(rows)).then("category"))
    if "text" in rows.columns:
        rows = rows.with_columns(pl.col("text") + f" {time.time_ns() % 1_000}")
    rows.write_csv(path)
    return path


def timed(kind, rows, folder):
    figures = {}
    for name, (share, (command, *options), call) in jobs(kind, folder).items():
        file = written(rows, share, folder / "in.csv")
        whole, peak = run_python("-m", "placekind", kind, command, file, *options, "-q")
        file, start = written(rows, share, file), time.perf_counter()
        call(file)
        figures[f"`{name}`"] = f"{whole:.1f}; {time.perf_counter() - start:.1f}; {peak:.1f}"
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=SMALL)
    parser.add_argument("file", type=Path)
    kind, file = vars(parser.parse_args()).values()
    logging.disable(logging.WARNING)
    columns = ["name", "lon", "lat", "category"] if kind == "places" else ["text", "category"]
    rows = getattr(placekind, f"read_{kind}")(file)[columns].sample(
        fraction=1, shuffle=True, seed=0
    )
    with tempfile.TemporaryDirectory() as scratch:
        for share, _, call in jobs(kind, Path(scratch)).values():  # Loads and compiles all.
            call(written(rows[: SMALL[kind]], share, Path(scratch, "in.csv")))
        tables = rows[: SMALL[kind]], rows
        figures = {f"{len(own):,} {kind}": timed(kind, own, Path(scratch)) for own in tables}
    print_table("Command, s; Python, s; GB", figures)


if __name__ == "__main__":
    main()
