"""What a user would script instead, each with its settings chosen on part of the training rows.

python benchmarks/peers.py svm TRAIN.parquet SETTINGS_JSON    trains, as a process to be timed
"""

import json
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl


class Svm:
    """Character TF-IDF and scikit-learn's LinearSVC."""

    name = "TF-IDF + SVM"
    grid = tuple(
        {"ngrams": ngrams, "cost": cost} for ngrams, cost in product([(1, 3), (2, 5)], [0.5, 1.0])
    )

    def __init__(self, texts: list[str], labels: list[str], ngrams, cost: float):
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.pipeline import make_pipeline
        from sklearn.svm import LinearSVC

        tfidf = TfidfVectorizer(analyzer="char_wb", ngram_range=tuple(ngrams), sublinear_tf=True)
        self.model = make_pipeline(tfidf, LinearSVC(C=cost, random_state=0)).fit(texts, labels)

    def predict(self, texts: list[str]) -> np.ndarray:
        return self.model.predict(texts)


class FastText:
    name = "fastText"
    grid = tuple(
        {"ngrams": ngrams, "epochs": epochs}
        for ngrams, epochs in product([(1, 3), (2, 5)], [15, 40])
    )

    def __init__(self, texts: list[str], labels: list[str], ngrams, epochs: int):
        import fasttext

        self.categories, numbers = np.unique(labels, return_inverse=True)
        order = np.random.default_rng(0).permutation(len(texts))  # It learns in the file's order.
        lines = self.lines(texts)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "train.txt")
            path.write_text("".join(f"__label__{numbers[i]} {lines[i]}\n" for i in order), "utf-8")
            self.model = fasttext.train_supervised(
                str(path), epoch=epochs, lr=0.7, minn=ngrams[0], maxn=ngrams[1], thread=2, verbose=0
            )

    @staticmethod
    def lines(texts: list[str]) -> list[str]:
        return [" ".join(text.lower().split()) for text in texts]

    def predict(self, texts: list[str]) -> np.ndarray:
        labels, _ = self.model.predict(self.lines(texts))
        return self.categories[[int(best[0].removeprefix("__label__")) for best in labels]]


def texts_and_labels(rows: pl.DataFrame, column: str = "name") -> tuple[list[str], list[str]]:
    return rows[column].to_list(), rows["category"].to_list()


def tune(peer: type[Svm | FastText], rows: pl.DataFrame, column: str = "name") -> dict:
    """The settings in the peer's grid that do best on a fifth of `rows`."""
    rows = rows.sample(fraction=1, shuffle=True, seed=0)
    texts, labels = texts_and_labels(rows[: len(rows) // 5], column)
    training = texts_and_labels(rows[len(rows) // 5 :], column)
    return max(peer.grid, key=lambda s: (peer(*training, **s).predict(texts) == labels).mean())


if __name__ == "__main__":
    peer = {"svm": Svm, "fasttext": FastText}[sys.argv[1]]
    peer(*texts_and_labels(pl.read_parquet(sys.argv[2])), **json.loads(sys.argv[3]))
