"""Test methods, or a trained model, on labelled rows."""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from placekind.arrays import Bools
from placekind.errors import PlacekindError, choices
from placekind.estimator.classifier import Classifier
from placekind.estimator.model import Model
from placekind.evaluation.metrics import Scores, accuracy, error_analysis, p_value, reciprocal_ranks
from placekind.evaluation.splits import Splits, make_splits, training_rows, without_learned_rows
from placekind.evaluation.studies import (
    STUDIES,
    Agreement,
    Point,
    has_neighbours_to_vary,
    noisy_tables,
    retrained,
    similar_photos,
)
from placekind.progress import log
from placekind.tables.columns import Columns
from placekind.tables.rows import open_table

COMPARED = {"accuracy": "accuracy", "macro_f1": "F1", "mrr": "MRR"}  # With their titles.
Z_95 = 1.96


@dataclass(frozen=True)
class Result:
    """How one method did."""

    method: str
    scores: Scores  # The mean of the runs'.
    errors: dict[str, Any]  # From `error_analysis`.
    studies: list[Point]
    training_seconds: float | None  # For one run.
    milliseconds_per_row: float
    outcomes: pl.DataFrame  # One row for each test row, from the first run.
    trials: list[dict[str, float]]  # The `COMPARED` scores in each fold of each run.

    def accuracy_interval(self) -> tuple[float, float]:
        """Give the 95% Wilson interval of the accuracy, for so many test rows."""
        share, rows = self.scores.accuracy, self.scores.rows
        centre = rows * share + Z_95**2 / 2
        reach = Z_95 * math.sqrt(rows * share * (1 - share) + Z_95**2 / 4)
        return (centre - reach) / (rows + Z_95**2), (centre + reach) / (rows + Z_95**2)


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` found, with a result for each method."""

    kind: str
    splits: Splits
    rows: pl.DataFrame
    results: list[Result]
    runs: int = 1
    similar_photos: Sequence[Agreement] = ()
    folder: Path = Path()  # Where the table is.
    file: str | None = None  # The table's name.

    def p_values(self, result: Result) -> dict[str, float | None]:
        """Compare a method with the first by paired t-tests. None if the lead never varies."""
        leads = pl.DataFrame(result.trials) - pl.DataFrame(self.results[0].trials)
        return {lead.name: p_value(lead.to_numpy()) for lead in leads}

    def to_dict(self) -> dict[str, Any]:
        methods = {
            result.method: {
                "training_seconds": result.training_seconds,
                "milliseconds_per_row": result.milliseconds_per_row,
                **asdict(result.scores),
                "errors": result.errors,
                "studies": [point._asdict() for point in result.studies],
                "trials": result.trials,
                "p_values": self.p_values(result),
            }
            for result in self.results
        }
        return {
            "kind": self.kind,
            "split": self.splits.description,
            "runs": self.runs,
            "methods": methods,
            "similar_photos": [agreement._asdict() for agreement in self.similar_photos],
        }


def evaluate(
    classifiers: Classifier | Sequence[Classifier],
    table: Any,
    columns: Columns | None = None,
    *,
    split: str = "auto",
    folds: int | None = None,
    runs: int = 1,
    studies: Collection[str] = (),
    seed: int = 0,
) -> Evaluation:
    """Compare classifiers on the same test rows. None of them is changed.

    An untrained classifier is trained anew for each split, `runs` times with different seeds. A
    trained one is tested as it is, and rows that it learned from are left out of the test for all.

    Args:
        classifiers: One or several. The others are compared with the first.
        table: Labelled rows, in any form that `fit` takes.
        columns: The headers of columns that have unusual ones.
        split: "column", "random", "area", "ordered", or "auto": the split column if there is one.
        folds: Cross-validate over this many.
        runs: Average this many.
        studies: Any of "noise", "size", "neighbours" and "similar-photos".
        seed: Decides the split and the noise.
    """
    for study in studies:
        if study not in STUDIES:
            raise PlacekindError(f"There is no study {study!r}. {choices(study, STUDIES)}")
    if runs < 1:
        raise PlacekindError(f"There must be at least one run, not {runs}.")
    classifiers = [classifiers] if isinstance(classifiers, Classifier) else classifiers
    first, *_ = models = [classifier.model for classifier in classifiers]
    if "neighbours" in studies and not any(map(has_neighbours_to_vary, models)):
        raise PlacekindError("The study neighbours needs a --method that uses them, such as m3pa.")
    opened = open_table(table, columns)
    rows = first.read(opened, columns, to_learn=True)
    if not rows["category"].count():
        raise PlacekindError(
            "No row has a category, so there is nothing to test against. If a column holds them, "
            "name it with --category-column."
        )
    trained = [model for model in models if model.is_fitted]
    splits = make_splits(rows, split, folds, seed, needs_training=len(trained) < len(models))
    for model in trained:
        splits = without_learned_rows(splits, model.has_seen(rows)["rows"])
    agreements = similar_photos(first, rows, seed) if "similar-photos" in studies else []
    with TemporaryDirectory() as scratch:
        tested, noisy = np.any(splits.tests, axis=0), {}
        if "noise" in studies:
            noisy = noisy_tables(rows, first.text_column, tested, Path(scratch), seed)
        results = [run(model, rows, splits.tests, runs, studies, noisy) for model in models]
    folder = opened.folder.absolute()
    return Evaluation(first.kind, splits, rows, results, runs, agreements, folder, opened.name)


def run(
    base: Model,
    rows: pl.DataFrame,
    tests: list[Bools],
    runs: int = 1,
    studies: Collection[str] = (),
    noisy: Mapping[tuple[str, float], pl.DataFrame] | None = None,
) -> Result:
    """Test one model on each of `tests`, `runs` times. The first run makes the studies too."""
    # Otherwise the first method to run would seem the slowest.
    base.warm_up(rows.filter(np.any(tests, axis=0)) if base.is_fitted else rows)
    trials, training, predicting = list(product(range(runs), tests)), 0.0, 0.0
    outcomes, studied = [], defaultdict[tuple[str, float], list[pl.DataFrame]](list)
    for number, (repeat, test) in enumerate(trials, start=1):
        log.info(f"Testing {base.options.method}, {number} of {len(trials)}.")
        others = rows.filter(~test) if base.is_fitted else training_rows(rows, test)
        start, seed = time.perf_counter(), (base.options.seed + repeat) % 2**32
        model = base if base.is_fitted else base.clone(others, seed=seed).fit(others)
        training += (trained := time.perf_counter()) - start
        outcomes.append(_outcomes(model, rows, test).with_columns(run=repeat))
        predicting += time.perf_counter() - trained
        if repeat == 0:
            for key, changed in (noisy or {}).items():
                studied[key].append(_outcomes(model, changed, test))
            for key, variant in retrained(base, others, studies):
                studied[key].append(_outcomes(variant, rows, test))
    by_run = pl.concat(outcomes).partition_by("run", include_key=False)
    for study in {study for study, _ in studied} - {"neighbours"}:
        whole = round(rows["category"].count() - np.mean(np.sum(tests, axis=1)))
        studied[study, whole if study == "labels" else 0] = by_run[:1]
    return Result(
        method=base.options.method + (" (saved)" if base.is_fitted else ""),
        scores=Scores.mean([*map(Scores.of, by_run)]),
        errors=error_analysis(by_run[0]),
        studies=sorted(Point(*key, accuracy(pl.concat(parts))) for key, parts in studied.items()),
        training_seconds=None if base.is_fitted else training / len(trials),
        milliseconds_per_row=1000 * predicting / sum(map(len, outcomes)),
        outcomes=by_run[0],
        trials=[{name: vars(s)[name] for name in COMPARED} for s in map(Scores.of, outcomes)],
    )


def _outcomes(model: Model, rows: pl.DataFrame, test: Bools) -> pl.DataFrame:
    tested = rows.filter(test)
    predictions = model.predict(tested.drop("category"), in_full=True)
    probabilities = predictions.probabilities
    assert probabilities is not None
    labels, categories = model.label_numbers(tested["category"]), pl.Series(model.categories)
    # In the model's spelling, where it knows the category.
    truth = categories.gather(labels).zip_with(pl.Series(labels >= 0), tested["category"])
    return pl.DataFrame(
        {
            "row": np.flatnonzero(test),
            "category": truth,
            "predicted_category": categories.gather(probabilities.argmax(axis=1)),
            "confidence": probabilities.max(axis=1),
            "needs_review": predictions.needs_review,
            "reciprocal_rank": reciprocal_ranks(probabilities, labels),
            "unseen": ~model.has_seen(tested)["texts"],
            **predictions.details.to_dict(),
        }
    )
