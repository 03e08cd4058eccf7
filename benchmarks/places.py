"""Run `fast` beside fastText and the TF-IDF SVM, and print the tables of docs/benchmarks.md.

The folder holds Parquet files with the columns name, lon, lat, category and split.
"""

import argparse
import json
import tempfile
import time
from functools import partial
from pathlib import Path
from timeit import timeit

import numpy as np
import polars as pl
from measure import accuracy_and_f1, print_table, run_python
from peers import FastText, Svm, texts_and_labels, tune

import placekind
from placekind.evaluation.evaluate import run

PEERS = {"fasttext": FastText, "svm": Svm}
EASTERN_SHARE = 0.3
ANNOTATE = "-m", "placekind", "places", "annotate", "-q"


def accuracy(rows: pl.DataFrame, test: pl.Series, peers: list, methods: list[str]) -> dict:
    figures, texts_true = {}, texts_and_labels(rows.filter(test))
    results = [run(placekind.PlaceClassifier(m).model, rows, [test.to_numpy()]) for m in methods]
    unseen, on_unseen = results[0].outcomes["unseen"].to_numpy(), {}
    predictions = {peer.name: peer.predict(texts_true[0]) for peer in peers}
    predictions |= {f"`{r.method}`": r.outcomes["predicted_category"].to_numpy() for r in results}
    for name, predicted in predictions.items():
        figures[name] = accuracy_and_f1(texts_true[1], predicted)
        on_unseen[name] = f"{100 * (predicted == np.array(texts_true[1]))[unseen].mean():.1f}"
    for name in (Svm.name, "`fast`"):
        figures[f"{name}, accuracy on unseen names"] = on_unseen[name]
    fast = results[0].scores
    return figures | {
        "`fast`, calibration error": f"{100 * fast.calibration_error:.1f}",
        "`fast`, rows to review": f"{100 * fast.review_share:.1f}",
        "`fast`, accuracy of the others": f"{100 * (fast.unflagged_accuracy or np.nan):.1f}",
    }


def speed(training: pl.DataFrame, settings: dict, fasttext: FastText, big: pl.DataFrame) -> dict:
    figures = {}
    with tempfile.TemporaryDirectory() as scratch:
        file, model = Path(scratch, "train.parquet"), Path(scratch, "model")
        training.write_parquet(file)
        commands = {
            peer.name: (Path(__file__).with_name("peers.py"), key, file, json.dumps(settings[key]))
            for key, peer in PEERS.items()
        }
        commands["`fast`"] = ("-m", "placekind", "places", "train", file, "-o", model, "-q")
        for name, command in commands.items():
            figures[f"Train: {name}"] = "{:.1f} s, {:.1f} GB".format(*run_python(*command))

        names = fasttext.lines(big["name"].to_list())
        start = time.perf_counter()
        fasttext.model.predict(names)
        figures[f"{len(big):,} rows: fastText's `predict` alone"] = (
            f"{time.perf_counter() - start:.1f} s"
        )
        for suffix in ("parquet", "csv"):
            source, output = Path(scratch, f"big.{suffix}"), Path(scratch, f"out.{suffix}")
            placekind.write_table(big, source)
            for name, options in {
                "`annotate --model`": ["--model", model],
                "no labels": [],
            }.items():
                figures[f"{len(big):,} rows: {name}, {suffix}"] = "{:.1f} s, {:.1f} GB".format(
                    *run_python(*ANNOTATE, source, *options, "-o", output)
                )
        big.head(10).write_csv(source)
        figures["Ten rows, from a cold process"] = "{:.1f} s, {:.1f} GB".format(
            *run_python(*ANNOTATE, source, "--model", model, "-o", output)
        )
        predict, rows = placekind.load(model).predict, big.head(1_000).to_dicts()
        seconds = np.median([timeit(partial(predict, row), number=1) for row in rows])
        figures["One place, `predict`, the median"] = f"{1e3 * seconds:.1f} ms"
    return figures


def repeated(rows: pl.DataFrame, count: int) -> pl.DataFrame:
    """Rows drawn at random and moved by some metres. All have labelled neighbours to look at."""
    rng = np.random.default_rng(0)
    drawn = rows.select("name", "lon", "lat")[rng.integers(len(rows), size=count)]
    moves = rng.normal(scale=2e-4, size=(2, count))
    return drawn.with_columns(
        (pl.col("lon") + moves[0]).round(7), (pl.col("lat") + moves[1]).round(7)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000, help="rows to time prediction on")
    parser.add_argument("--settings", type=Path, help="keep the peers' tuned settings in this file")
    parser.add_argument("--cities", nargs="+", default=["xian", "berlin", "melbourne"])
    parser.add_argument("--only", choices=["accuracy", "speed"])
    arguments = parser.parse_args()
    kept = arguments.settings
    tuned = json.loads(kept.read_text()) if kept and kept.exists() else {}

    on_test, in_the_east, timings = {}, {}, {}
    for city in arguments.cities:
        rows = placekind.read_places(arguments.folder / f"{city}.parquet")
        test = rows["split"] == "test"
        east = rows["lon"] > rows["lon"].quantile(1 - EASTERN_SHARE)
        training = rows.filter(~test).drop("split")
        if city not in tuned:
            tuned[city] = {key: tune(peer, training) for key, peer in PEERS.items()}
        if kept:
            kept.write_text(json.dumps(tuned))

        settings, labelled = tuned[city], texts_and_labels(training)
        fasttext = FastText(*labelled, **settings["fasttext"])
        if arguments.only != "speed":
            peers = [fasttext, Svm(*labelled, **settings["svm"])]
            on_test[city] = accuracy(rows, test, peers, ["fast", "fast-no-neighbours"])
            western_svm = Svm(*texts_and_labels(rows.filter(~east)), **settings["svm"])
            in_the_east[city] = accuracy(rows, east, [western_svm], ["fast"])
        if arguments.only != "accuracy":
            timings[city] = speed(training, settings, fasttext, repeated(rows, arguments.rows))
    print_table("Accuracy / macro-F1 on `test`, %", on_test)
    print_table("In the unlabelled east, %", in_the_east)
    print_table("Whole processes", timings)
    print(f"\nThe peers' settings: {json.dumps(tuned)}")


if __name__ == "__main__":
    main()
