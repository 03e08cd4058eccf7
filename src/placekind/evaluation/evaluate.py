"""Test methods, or a trained model, on labelled rows."""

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
from placekind.evaluation.errors import ErrorAnalysis
from placekind.evaluation.metrics import Scores, reciprocal_ranks
from placekind.evaluation.significance import Trial, p_values
from placekind.evaluation.similar_photos import Agreement, similar_photos
from placekind.evaluation.splits import make_splits, training_rows, whole_test, without_learned_rows
from placekind.evaluation.studies import (
    STUDIES,
    Point,
    has_neighbours_to_vary,
    noisy_tables,
    retrained,
)
from placekind.progress import log
from placekind.tables.columns import Columns
from placekind.tables.rows import open_table


@dataclass(frozen=True)
class Result:
    method: str
    scores: Scores  # The mean of the runs'.
    errors: ErrorAnalysis
    studies: list[Point]
    training_seconds: float | None  # For one run.
    milliseconds_per_row: float
    outcomes: pl.DataFrame  # One row for each test row, from the first run.
    trials: list[Trial]


@dataclass(frozen=True)
class Evaluation:
    kind: str
    split: str
    rows: pl.DataFrame
    results: list[Result]
    runs: int = 1
    similar_photos: Sequence[Agreement] = ()
    folder: Path = Path()  # The table's own.
    file: str | None = None  # Its name.

    def p_values(self, result: Result) -> dict[str, float | None]:
        """Of its differences from the first method."""
        return p_values(result.trials, self.results[0].trials)

    def to_dict(self) -> dict[str, Any]:
        methods = {
            result.method: {
                "training_seconds": result.training_seconds,
                "milliseconds_per_row": result.milliseconds_per_row,
                **asdict(result.scores),
                "errors": asdict(result.errors),
                "studies": [point._asdict() for point in result.studies],
                "trials": [trial._asdict() for trial in result.trials],
                "p_values": self.p_values(result),
            }
            for result in self.results
        }
        return {
            "kind": self.kind,
            "split": self.split,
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
    models = [
        c.model for c in ([classifiers] if isinstance(classifiers, Classifier) else classifiers)
    ]
    first = models[0]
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
    if len(trained) == len(models) and split == "auto" and folds is None:
        splits = whole_test(rows)
    else:
        splits = make_splits(rows, split, folds, seed)
    for model in trained:
        splits = without_learned_rows(splits, model.has_seen(rows)["rows"])
    agreements = similar_photos(first, rows, seed) if "similar-photos" in studies else []
    with TemporaryDirectory() as scratch:
        tested, noisy = np.any(splits.tests, axis=0), {}
        if "noise" in studies:
            noisy = noisy_tables(rows, first.text_column, tested, Path(scratch), seed)
        results = [run(c, rows, splits.tests, runs, studies, noisy) for c in models]
    return Evaluation(
        first.kind,
        splits.description,
        rows,
        results,
        runs,
        agreements,
        opened.folder.absolute(),
        opened.name,
    )


def run(
    base: Model,
    rows: pl.DataFrame,
    tests: list[Bools],
    runs: int = 1,
    studies: Collection[str] = (),
    noisy: Mapping[tuple[str, float], pl.DataFrame] | None = None,
) -> Result:
    """The studies are made in the first run only."""
    # Otherwise the first method to run would seem the slowest.
    base.prepare(rows.filter(np.any(tests, axis=0)) if base.is_fitted else rows)
    outcomes, training, predicting = [], 0.0, 0.0
    studied: dict[tuple[str, float], list[pl.DataFrame]] = defaultdict(list)
    trials = list(product(range(runs), tests))
    for number, (repeat, test) in enumerate(trials, start=1):
        log.info(f"Testing {base.options.method}, {number} of {len(trials)}.")
        others = rows.filter(~test) if base.is_fitted else training_rows(rows, test)
        start, model = time.perf_counter(), base
        if not base.is_fitted:
            seed = (base.options.seed + repeat) % 2**32
            model = base.clone(others, seed=seed).fit(others)
        trained = time.perf_counter()
        outcomes.append(_outcomes(model, rows, test))
        training += trained - start
        predicting += time.perf_counter() - trained
        if repeat == 0:
            for key, changed in (noisy or {}).items():
                studied[key].append(_outcomes(model, changed, test))
            for key, variant in retrained(base, others, studies):
                studied[key].append(_outcomes(variant, rows, test))
    for study in {study for study, _ in studied} - {"neighbours"}:
        whole = round(rows["category"].count() - np.mean(np.sum(tests, axis=1)))
        studied[study, whole if study == "labels" else 0] = outcomes[: len(tests)]
    by_run = [pl.concat(outcomes[at : at + len(tests)]) for at in range(0, len(trials), len(tests))]
    return Result(
        method=base.options.method + (" (saved)" if base.is_fitted else ""),
        scores=Scores.mean([Scores.of(pooled) for pooled in by_run]),
        errors=ErrorAnalysis.of(by_run[0]),
        studies=sorted(Point(*key, _accuracy(pl.concat(parts))) for key, parts in studied.items()),
        training_seconds=None if base.is_fitted else training / len(trials),
        milliseconds_per_row=1000 * predicting / sum(map(len, outcomes)),
        outcomes=by_run[0],
        trials=[Trial.of(part) for part in outcomes],
    )


def _outcomes(model: Model, rows: pl.DataFrame, test: Bools) -> pl.DataFrame:
    tested = rows.filter(test)
    probabilities, needs_review, *_, details = model.assess(tested.drop("category"))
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
