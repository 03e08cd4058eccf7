"""The review page: what its order of rows teaches, and how quickly it answers.

    python benchmarks/review.py order CITY.parquet...
    python benchmarks/review.py speed CITY.parquet

For `order`, a city's `train` rows come with no labels, and a simulated user answers each row that
the page shows with its true label. Accuracy is that of the export's model on the `test` rows.
"""

import logging
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from fastapi.testclient import TestClient

from placekind import PlaceClassifier, open_table
from placekind.places.photos import StreetPhotos
from placekind.review.annotated import Annotated
from placekind.review.context import Context
from placekind.review.refitting import refit
from placekind.review.session import Review
from placekind.review.store import Store
from placekind.web.review_page import make_page

LABELS, RANDOM_RUNS, ROWS = 400, 5, 100_000


def order(path, scratch):
    city = pl.read_parquet(path).select("name", "lon", "lat", "category", "split")
    pool, test = (city.filter(split=own).drop("split") for own in ("train", "test"))
    options = {"categories": city["category"].unique().sort().to_list()}

    def scores(table):
        found = PlaceClassifier(**options).fit(table).annotate(test.drop("category"))
        right = found["predicted_category"] == test["category"]
        return 100 * np.array(
            [right.mean(), found["confidence"].mean(), right.filter(~found["needs_review"]).mean()]
        )

    blank = pool.drop("category")
    table = Annotated.read(open_table(PlaceClassifier(**options).fit_annotate(blank)), {})
    review = Review(
        table,
        Store(scratch / path.name),
        refit=lambda made, done: done(refit(table, made, options)),
    )
    for _ in range(LABELS):
        review.take_refit()
        row = review.next_open()
        review.decide(row, pool["category"][row])
    drawn = (
        np.random.default_rng(seed).permutation(len(pool)) < LABELS for seed in range(RANDOM_RUNS)
    )
    random = [
        scores(pool.with_columns(pl.when(pl.Series(own)).then("category")))[0] for own in drawn
    ]
    return [scores(blank)[0], np.mean(random), *scores(review.reviewed_table())]


def speed(path, scratch):
    city = pl.read_parquet(path).select("name", "lon", "lat", "category")
    row = pl.int_range(pl.len())
    rows = city.sample(ROWS, with_replacement=True, seed=0).with_columns(pl.col("lon") + row * 1e-7)
    out = PlaceClassifier().fit(city.sample(2_000, seed=0)).annotate(rows)
    out = out.with_columns(pl.when(row % 2 == 0).then("category"))
    start = time.perf_counter()
    table = Annotated.read(open_table(out), {})
    review = Review(table, Store(scratch / "decisions"))
    app, key = make_page(review, Context(table, StreetPhotos()), path)
    print(f"start: {time.perf_counter() - start:.1f} s")
    names, labels = (rows[own].drop_nulls().sample(30, seed=1) for own in ("name", "category"))
    with TestClient(app, "http://127.0.0.1" + key) as page:
        requests = {
            "search": lambda n: page.get("rows", params={"search": names[n][:5]}),
            "filter": lambda n: page.get(
                "rows", params={"label": labels[n], "flag": "flagged", "decision": "open"}
            ),
            "decide": lambda n: page.post(f"rows/{n}", json={"category": labels[n]}),
            "undo": lambda n: page.post("undo"),
        }
        for name, request in requests.items():
            times = [request(n).raise_for_status().elapsed.total_seconds() * 1e3 for n in range(30)]
            print(f"{name}: median {np.median(times):.0f} ms, slowest {max(times):.0f} ms")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    job, *paths = sys.argv[1], *map(Path, sys.argv[2:])
    with TemporaryDirectory() as folder:
        if job == "speed":
            speed(paths[0], Path(folder))
        else:
            print(
                "No labels, random, the page's order, its mean confidence, right of its unflagged"
            )
            results = []
            for path in paths:
                results.append(order(path, Path(folder)))
                print(path.stem, np.round(results[-1], 1), flush=True)
            print("mean", np.mean(results, axis=0).round(2))
