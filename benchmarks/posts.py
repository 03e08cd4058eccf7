"""Run the methods for posts beside a linear model, and print the tables of docs/benchmarks.md.

The folder holds one folder for each data set, with a posts.csv that has a split column.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
from measure import accuracy_and_f1, print_table
from scipy.sparse import csr_array, hstack
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import placekind
from placekind.evaluation.evaluate import run
from placekind.evaluation.figures import percent
from placekind.evaluation.splits import make_splits
from placekind.posts.methods import METHODS

# A smaller set is cross-validated, since its own test part would be too noisy.
LARGE_SET = 5_000
LINEAR_MODELS = [
    *(LinearSVC(C=cost, random_state=0) for cost in (0.3, 1.0)),
    *(LogisticRegression(C=cost, max_iter=60) for cost in (10, 100)),
]


def linear_peer(rows: pl.DataFrame, tests: list[np.ndarray]) -> str:
    """The backbone's embeddings and TF-IDF. The settings are chosen on a fifth of training rows."""
    model = placekind.PostClassifier("covla-no-blend").model
    *sides, _ = model.backbones.encode(rows, model.spec)
    dense = [
        csr_array(np.array([0 * some[0] if v is None else v[0] for v in side], float))
        for side in sides
        if (some := next((v for v in side if v is not None), None)) is not None
    ]
    texts, labels = rows["text"].to_numpy(), rows["category"].to_numpy()

    def features(training: np.ndarray, ngrams: tuple[int, int] | None) -> csr_array:
        if ngrams is None:
            return hstack(dense, format="csr")
        tfidf = TfidfVectorizer(analyzer="char_wb", ngram_range=ngrams, sublinear_tf=True, min_df=2)
        return hstack([*dense, tfidf.fit(texts[training]).transform(texts)], format="csr")

    predicted = []
    for test in tests:
        tuning = ~test & (np.random.default_rng(0).random(len(rows)) < 0.2)
        rest, scores = ~test & ~tuning, {}
        for ngrams in [None, (1, 2), (2, 5)] if any(texts) else [None]:
            table = features(rest, ngrams)
            for model in LINEAR_MODELS:
                model.fit(table[rest], labels[rest])
                scores[ngrams, model] = model.score(table[tuning], labels[tuning])
        ngrams, model = max(scores, key=scores.get)
        table = features(~test, ngrams)
        predicted.append(model.fit(table[~test], labels[~test]).predict(table[test]))
    return accuracy_and_f1(np.concatenate([labels[t] for t in tests]), np.concatenate(predicted))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--methods", nargs="+", default=["linear", *METHODS])
    parser.add_argument("--sets", nargs="+", help="only these data sets")
    arguments = parser.parse_args()

    accuracy, honesty = {}, {}
    for path in sorted(arguments.folder.glob("*/posts.csv")):
        name = path.parent.name
        if arguments.sets and name not in arguments.sets:
            continue
        rows = placekind.read_posts(path)
        tests = make_splits(rows, "auto", None if len(rows) >= LARGE_SET else 5, seed=0).tests
        accuracy[name], honesty[name] = {}, {}
        for method in arguments.methods:
            if method == "linear":
                accuracy[name]["Linear model"] = linear_peer(rows, tests)
                continue
            result = run(placekind.PostClassifier(method).model, rows, tests)
            scores = result.scores
            accuracy[name][f"`{method}`"] = (
                f"{100 * scores.accuracy:.1f} / {100 * scores.macro_f1:.1f}"
            )
            shares = (scores.calibration_error, scores.review_share, scores.unflagged_accuracy)
            honesty[name][f"`{method}`"] = "; ".join(map(percent, shares))
    print_table("Accuracy / macro-F1, %", accuracy)
    print_table("Calibration error; % flagged; accuracy of the rest", honesty)


if __name__ == "__main__":
    main()
