"""Plant wrong labels in a table of places, and see how many are among as many top rows."""

import argparse
import time

import numpy as np
import polars as pl
from cleanlab.rank import get_label_quality_scores
from measure import print_table
from peers import Svm, texts_and_labels, tune
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import placekind

SHARE = 0.05
CLEANLAB_SCORES = ("self_confidence", "normalized_margin", "confidence_weighted_entropy")


def planted(rows: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Some rows get another row's label. `wrong` says where that changed it."""
    rng, labels = np.random.default_rng(seed), rows["category"]
    chosen = rng.choice(len(rows), round(SHARE * len(rows)), replace=False)
    noisy = labels.clone().scatter(chosen, labels[rng.integers(len(rows), size=len(chosen))])
    return rows.with_columns(category=noisy, wrong=noisy != labels)


def cleanlab_orders(rows: pl.DataFrame) -> dict[str, np.ndarray]:
    """From the SVM's calibrated probabilities, out of five folds."""
    names, labels = texts_and_labels(rows)
    pipeline = Svm(names[:200], labels[:200], **tune(Svm, rows)).model
    numbers, folds = (
        np.unique(labels, return_inverse=True)[1],
        StratifiedKFold(5, shuffle=True, random_state=0),
    )
    svm = CalibratedClassifierCV(pipeline, method="temperature", cv=3, ensemble=False)
    probabilities = cross_val_predict(svm, names, numbers, cv=folds, method="predict_proba")
    return {
        f"cleanlab on the SVM, {score}": get_label_quality_scores(
            numbers, probabilities, method=score
        ).argsort()
        for score in CLEANLAB_SCORES
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("places")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--every-time", nargs="+", metavar="RIGHT=WRONG", help="plant these instead"
    )
    arguments = parser.parse_args()
    rows = placekind.read_places(arguments.places).drop("split", strict=False)
    if arguments.every_time:
        swaps = dict(pair.split("=") for pair in arguments.every_time)
        rows = rows.with_columns(
            pl.col("category").replace(swaps), wrong=pl.col("category").is_in(list(swaps))
        )
    else:
        rows = planted(rows, arguments.seed)
    start = time.perf_counter()
    audited = placekind.PlaceClassifier().audit(rows.with_row_index())
    seconds, wrong = time.perf_counter() - start, rows["wrong"].to_numpy()
    orders = {"`audit`": audited["index"].to_numpy(), **cleanlab_orders(rows)}
    found = {
        name: f"{100 * wrong[order[: wrong.sum()]].mean():.1f}" for name, order in orders.items()
    }
    print_table(f"Of {wrong.sum()} planted errors", {"Found, %": found})
    flagged = audited.filter("needs_review")["wrong"]
    print(
        f"\n`audit` took {seconds:.0f} s, and flagged {len(flagged)} rows: {flagged.sum()} planted."
    )


if __name__ == "__main__":
    main()
