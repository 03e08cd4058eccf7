"""Test methods, or a trained model, on labelled rows."""

import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from placekind.arrays import Bools
from placekind.errors import PlacekindError, TooFewLabelsError, choices
from placekind.evaluation.errors import ErrorAnalysis
from placekind.evaluation.metrics import Scores, reciprocal_ranks
from placekind.evaluation.splits import make_splits, whole_test, without_learned_rows
from placekind.evaluation.studies import STUDIES, Point, noisy_tables, with_fewer_labels
from placekind.learning.classifier import Classifier
from placekind.progress import log
from placekind.tables.columns import Columns


@dataclass(frozen=True)
class Result:
    method: str
    scores: Scores
    errors: ErrorAnalysis
    studies: list[Point]
    training_seconds: float | None  # For one run.
    milliseconds_per_row: float
    outcomes: pl.DataFrame  # One row for each test row.


@dataclass(frozen=True)
class Evaluation:
    kind: str
    split: str
    rows: pl.DataFrame
    results: list[Result]

    def to_dict(self) -> dict[str, Any]:
        methods = {
            result.method: {
                "training_seconds": result.training_seconds,
                "milliseconds_per_row": result.milliseconds_per_row,
                **asdict(result.scores),
                "errors": asdict(result.errors),
                "studies": [point._asdict() for point in result.studies],
            }
            for result in self.results
        }
        return {"kind": self.kind, "split": self.split, "methods": methods}


def evaluate(
    classifiers: Classifier | Sequence[Classifier],
    table: Any,
    columns: Columns | None = None,
    *,
    split: str = "auto",
    folds: int | None = None,
    studies: Collection[str] = (),
    seed: int = 0,
) -> Evaluation:
    """Compare classifiers on the same test rows. None of them is changed.

    An untrained classifier is trained anew for each split. A trained one is tested as it is, and
    rows that it learned from are then left out of the test for all.
    """
    for study in studies:
        if study not in STUDIES:
            raise PlacekindError(f"There is no study {study!r}. {choices(study, STUDIES)}")
    classifiers = [classifiers] if isinstance(classifiers, Classifier) else list(classifiers)
    first = classifiers[0]
    rows = first.read_labelled(table, columns)
    if not rows["category"].count():
        raise PlacekindError("No row has a category, so there is nothing to test against.")
    trained = [classifier for classifier in classifiers if classifier.is_fitted]
    if len(trained) == len(classifiers) and split == "auto" and folds is None:
        splits = whole_test(rows)
    else:
        splits = make_splits(rows, split, folds, seed)
    for classifier in trained:
        splits = without_learned_rows(splits, classifier.has_seen(rows)["rows"])
    with TemporaryDirectory() as scratch:
        tested, noisy = np.any(splits.tests, axis=0), {}
        if "noise" in studies:
            noisy = noisy_tables(rows, first.text_column, tested, Path(scratch), seed)
        results = [run(c, rows, splits.tests, noisy, "size" in studies) for c in classifiers]
    return Evaluation(first.kind, splits.description, rows, results)


def run(
    classifier: Classifier,
    rows: pl.DataFrame,
    tests: list[Bools],
    noisy: Mapping[tuple[str, float], pl.DataFrame] | None = None,
    vary_size: bool = False,
) -> Result:
    # Otherwise the first method to run would seem the slowest.
    classifier.prepare_rows(rows.filter(np.any(tests, axis=0)) if classifier.is_fitted else rows)
    outcomes, training, predicting = [], 0.0, 0.0
    studied: dict[tuple[str, float], list[pl.DataFrame]] = defaultdict(list)
    for number, test in enumerate(tests, start=1):
        log.info(f"Testing {classifier.method}, run {number} of {len(tests)}.")
        start, others = time.perf_counter(), rows.filter(~test)
        model = classifier if classifier.is_fitted else classifier.fresh(others).fit_rows(others)
        trained = time.perf_counter()
        outcomes.append(_outcomes(model, rows, test))
        training += trained - start
        predicting += time.perf_counter() - trained
        for (study, level), changed in (noisy or {}).items():
            studied[study, level].append(_outcomes(model, changed, test))
        if vary_size and not classifier.is_fitted:
            for count, fewer in with_fewer_labels(others, classifier.seed):
                try:
                    smaller = classifier.fresh(others).fit_rows(fewer)
                except TooFewLabelsError:
                    continue
                studied["labels", count].append(_outcomes(smaller, rows, test))
    for study in {study for study, _ in studied}:
        whole = round(rows["category"].count() - np.mean(np.sum(tests, axis=1)))
        studied[study, whole if study == "labels" else 0] = outcomes
    pooled = pl.concat(outcomes)
    return Result(
        method=classifier.method + (" (saved)" if classifier.is_fitted else ""),
        scores=Scores.of(pooled),
        errors=ErrorAnalysis.of(pooled),
        studies=sorted(Point(*key, _accuracy(pl.concat(parts))) for key, parts in studied.items()),
        training_seconds=None if classifier.is_fitted else training / len(tests),
        milliseconds_per_row=1000 * predicting / len(pooled),
        outcomes=pooled,
    )


def _outcomes(model: Classifier, rows: pl.DataFrame, test: Bools) -> pl.DataFrame:
    tested = rows.filter(test)
    probabilities, needs_review, _, details = model.assess_rows(tested.drop("category"))
    labels, categories = model.label_numbers(tested["category"]), pl.Series(model.categories)
    # In the model's spelling, where it knows the category.
    truth = categories.gather(labels).zip_with(pl.Series(labels >= 0), tested["category"])
    return pl.DataFrame(
        {
            "row": np.flatnonzero(test),
            "category": truth,
            "predicted_category": categories.gather(probabilities.argmax(axis=1)),
            "confidence": probabilities.max(axis=1),
            "needs_review": needs_review,
            "reciprocal_rank": reciprocal_ranks(probabilities, labels),
            "unseen": ~model.has_seen(tested)["texts"],
            **details.to_dict(),
        }
    )


def _accuracy(outcomes: pl.DataFrame) -> float:
    return float((outcomes["category"] == outcomes["predicted_category"]).to_numpy().mean())
