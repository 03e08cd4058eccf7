"""Run `fast` beside fastText and the TF-IDF SVM, and print their accuracy.

The folder holds Parquet files with the columns name, lon, lat, category and split.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import polars as pl
from measure import accuracy_and_f1, print_table
from peers import FastText, Svm, texts_and_labels, tune

import placekind
from placekind.evaluation.evaluate import run

PEERS = {"fasttext": FastText, "svm": Svm}
EASTERN_SHARE = 0.3
METHODS = ["fast", "fast-no-neighbours", "fast-no-knowledge"]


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--settings", type=Path, help="keep the peers' tuned settings in this file")
    parser.add_argument("--cities", nargs="+", default=["xian", "berlin", "melbourne"])
    arguments = parser.parse_args()
    kept = arguments.settings
    tuned = json.loads(kept.read_text()) if kept and kept.exists() else {}

    on_test, in_the_east = {}, {}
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
        peers = [FastText(*labelled, **settings["fasttext"]), Svm(*labelled, **settings["svm"])]
        on_test[city] = accuracy(rows, test, peers, METHODS)
        western_svm = Svm(*texts_and_labels(rows.filter(~east)), **settings["svm"])
        in_the_east[city] = accuracy(rows, east, [western_svm], ["fast"])
    print_table("Accuracy / macro-F1 on `test`, %", on_test)
    print_table("In the unlabelled east, %", in_the_east)
    print(f"\nThe peers' settings: {json.dumps(tuned)}")


if __name__ == "__main__":
    main()
