"""The way from rows to flagged answers, which is the same for every method of places and posts."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

import polars as pl

from placekind.arrays import Arrays, Bools, Floats, Ints, prefixed
from placekind.estimator.predictions import Gap
from placekind.learning.calibration import Calibrator, Signals, with_confidence
from placekind.learning.probabilities import Probabilities
from placekind.learning.shortlist import Candidates
from placekind.parallel import in_threads, single_threaded
from placekind.progress import track

Result = TypeVar("Result")


class Scorer(Protocol):
    """Gives one kind of evidence, such as what a name's n-grams say. Some need no labels."""

    def score(self, features: Any) -> Any: ...

    def arrays(self) -> Arrays: ...


class Fused(NamedTuple):
    """The scorers' joint answer for a batch of rows, before calibration."""

    probabilities: Probabilities  # If the row is any of the categories.
    signals: Signals
    gaps: dict[Gap, Bools]  # Which rows lack each kind of input, for the summary.
    details: pl.DataFrame  # More columns for `annotate` to add.
    cannot_tell: Bools | bool = False  # Such a row needs review, whatever its confidence.


class Fusion(Protocol):
    """Weighs the scorers' scores against each other."""

    def candidates(self, scores: Mapping[str, Any]) -> Candidates: ...

    def fuse(self, features: Any, scores: Mapping[str, Any], candidates: Candidates) -> Fused: ...

    def arrays(self) -> Arrays: ...


class Decided(NamedTuple):
    """The answer for a batch of rows."""

    fused: Fused
    ranked: Ints  # [rows, a few]: the likeliest categories, best first.
    confidences: Floats  # Their calibrated probabilities.
    needs_review: Bools


@dataclass(frozen=True)
class Pipeline:
    """All that a trained model predicts with."""

    features: Callable[[pl.DataFrame], Any]
    scorers: Mapping[str, Scorer]
    fusion: Fusion
    calibrator: Calibrator
    batch_size: int
    in_parallel: bool  # Whether several threads may predict at once.

    def predict(self, rows: pl.DataFrame, precision: float) -> Decided:
        """Answer one batch of clean rows. Those that are not flagged meet the `precision`."""
        features = self.features(rows)
        scores = {name: scorer.score(features) for name, scorer in self.scorers.items()}
        candidates = self.fusion.candidates(scores)
        fused = self.fusion.fuse(features, scores, candidates)
        probabilities, ranked = fused.probabilities.top
        confidence = self.calibrator.confidence(probabilities[:, 0], fused.signals)
        confidences = with_confidence(probabilities, confidence, fused.probabilities.count)
        is_doubtful = self.calibrator.needs_review(
            confidences[:, 0], fused.signals.groups, precision
        )
        return Decided(fused, ranked, confidences, is_doubtful | fused.cannot_tell)

    def map(
        self, use: Callable[[Decided], Result], rows: pl.DataFrame, precision: float
    ) -> Iterator[Result]:
        """Answer any number of rows in batches, and `use` each in the thread that made it."""

        def run(batch: pl.DataFrame) -> Result:
            return use(self.predict(batch, precision))

        batches = list(rows.iter_slices(self.batch_size)) or [rows]
        if len(batches) == 1 or not self.in_parallel:
            yield from map(run, batches)
            return
        with single_threaded():
            yield from track(in_threads(run, batches), "Predicting", len(batches))

    def arrays(self) -> Arrays:
        arrays = self.fusion.arrays() | prefixed("calibrator", self.calibrator.arrays())
        for name, scorer in self.scorers.items():
            arrays |= prefixed(f"scorers.{name}", scorer.arrays())
        return arrays


@dataclass(frozen=True)
class Transformed:
    """Another fusion, with a function applied to the probabilities that it gives."""

    fusion: Fusion
    transform: Callable[[Fused], Floats]
    saved: Arrays  # What the function needs, if it is to be saved.

    def candidates(self, scores: Mapping[str, Any]) -> Candidates:
        return self.fusion.candidates(scores)

    def fuse(self, features: Any, scores: Mapping[str, Any], candidates: Candidates) -> Fused:
        fused = self.fusion.fuse(features, scores, candidates)
        return fused._replace(probabilities=Probabilities(self.transform(fused)))

    def arrays(self) -> Arrays:
        return self.fusion.arrays() | self.saved
