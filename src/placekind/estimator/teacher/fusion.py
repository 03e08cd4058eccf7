"""The pipeline of a taught model, which weighs three opinions of a row.

The untaught model knows only the user's labels. The student has also learned from the teacher's
answers, and so from its mistakes. The teacher itself speaks for the names that it was asked about.
"""

import copy
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from placekind.arrays import Arrays, Bools, Floats, Ints, pack_json, prefixed, under, unpack_json
from placekind.encoders.ngrams import fingerprints
from placekind.estimator.model import Model
from placekind.estimator.pipeline import Decided, Fused, Pipeline
from placekind.estimator.predictions import Gap
from placekind.learning.calibration import Signals, clipped_logit
from placekind.learning.probabilities import Probabilities
from placekind.learning.shortlist import AllCategories, Candidates
from placekind.tables.values import folded

# Where none of the user's labels can test a prediction, its calibration group adds up these: the
# untaught model makes it too, and it is the teacher's answer. Only the first kind is ever accepted,
# since a student that repeats its teacher's mistakes is sure of them.
CONFIRMED, ANSWERED, GROUPS = 1, 2, np.arange(4)


def text_keys(texts: pl.Series) -> Ints:
    return fingerprints(folded(texts))


class Lessons(NamedTuple):
    """The teacher's answers. It is taken to know a share of the rows, and to guess the others."""

    keys: Ints  # Of the texts that it answered.
    answers: Ints
    counts: Ints  # By category: its answers, and the user's labels.
    skill: Floats  # That share, as an array of one.
    is_tested: Bools  # Whether the student is calibrated on the user's labels, as an array of one.

    def about(self, keys: Ints) -> Ints:
        """Give the answer for each key, or -1."""
        found = pl.Series(keys).replace_strict(self.keys, self.answers, default=-1)
        return found.cast(pl.Int64).to_numpy()

    def weigh(self, student: Floats, answers: Ints, numbers: Mapping[str, float]) -> Floats:
        """Update the student's probabilities by each row's answer, if it has one."""
        total, rows = self.counts.sum(), np.flatnonzero(answers >= 0)
        novelty = 1 / (1 + total / numbers["unused"])
        weighed = student * np.where(self.counts, 1, novelty).astype(np.float32)
        lift = weighed[rows, answers[rows]] * total / self.counts[answers[rows]]
        weighed[rows, answers[rows]] += self.skill / (1 - self.skill) * (lift + numbers["surprise"])
        return np.asarray(weighed / weighed.sum(axis=1, keepdims=True))


class ModelScorer(NamedTuple):
    model: Model
    pipeline: Pipeline

    def score(self, rows: pl.DataFrame) -> Decided:
        return self.pipeline.predict(rows, self.model.options.precision)

    def arrays(self) -> Arrays:
        return self.model.arrays() | {"specification": pack_json(asdict(self.model.spec))}


class TaughtFusion(NamedTuple):
    untaught: ModelScorer
    lessons: Lessons
    first_group: int  # Its calibration groups follow the student's.

    def candidates(self, scores: Mapping[str, Decided]) -> Candidates:
        return AllCategories()

    def fuse(self, rows: pl.DataFrame, scores: Mapping[str, Decided], _: Candidates) -> Fused:
        (model, pipeline), untaught = self.untaught, scores["untaught"]
        answers = self.lessons.about(keys := text_keys(rows[model.text_column]))
        fused = scores.get("student", untaught).fused
        names = pl.Series("llm_category", [*model.categories, None]).gather(answers)
        gaps = fused.gaps | {Gap.TAUGHT: answers >= 0}
        fused = fused._replace(details=pl.DataFrame([*fused.details, names]), gaps=gaps)
        if "student" not in scores:
            return fused
        numbers, plain = model.fitted["teacher"], untaught.fused.probabilities.full
        probabilities = self.lessons.weigh(fused.probabilities.full, answers, numbers)
        if doubt := float(np.interp(self.lessons.skill.item(), numbers["skills"], [1, 0])):
            probabilities += doubt * (plain - probabilities)
        has_label = pl.Series(keys).is_in(model.seen["texts"]).to_numpy()  # The user's word stands.
        probabilities[has_label] = plain[has_label]
        best, highest = probabilities.argmax(axis=1), probabilities.max(axis=1)
        can_confirm = pipeline.calibrator.has_default_line[untaught.fused.signals.groups]
        # Of a category that never came up, the student only repeats what the untaught model says.
        can_confirm &= self.lessons.counts[best] > 0
        is_confirmed = can_confirm & (untaught.ranked[:, 0] == best)
        groups = self.first_group + CONFIRMED * is_confirmed + ANSWERED * (answers == best)
        agreement = clipped_logit(untaught.confidences[:, 0]) - clipped_logit(highest)
        untested = Signals.of(groups)._replace(agreement=agreement * is_confirmed)
        is_tested = self.lessons.is_tested & (answers != best)
        pairs = zip(fused.signals, untested, strict=True)
        signals = Signals._make(np.where(is_tested, *pair) for pair in pairs)
        return fused._replace(probabilities=Probabilities(probabilities), signals=signals)

    def arrays(self) -> Arrays:
        return prefixed("lessons", self.lessons._asdict())


def taught(lessons: Lessons, **models: Model) -> Model:
    """Join an `untaught` model and a `student`. With no student, the answers change nothing."""
    scorers = {name: ModelScorer(m, m.pipeline) for name, m in models.items() if m.pipeline}
    model = copy.copy(models["untaught"])
    last = scorers.get("student", scorers["untaught"]).pipeline
    calibrator = replace(
        last.calibrator,
        weights=np.vstack([last.calibrator.weights, *model.fitted["teacher_calibration"].values()]),
        is_calibrated=np.append(last.calibrator.is_calibrated, np.zeros(len(GROUPS), bool)),
        has_default_line=np.append(last.calibrator.has_default_line, GROUPS & CONFIRMED > 0),
    )
    fusion = TaughtFusion(scorers["untaught"], lessons, len(last.calibrator.weights))
    model.pipeline = replace(
        last, features=lambda rows: rows, scorers=scorers, fusion=fusion, calibrator=calibrator
    )
    return model


def restored(model: Model, categories: list[str], arrays: Arrays) -> Model:
    """Undo `Model.arrays`, whether the model was taught or not."""
    if not under("lessons", arrays):
        return model.restore(categories, arrays)
    models = {}
    for name in ("untaught", "student"):
        if saved := under(f"scorers.{name}", arrays):
            models[name] = part = copy.copy(model)
            part.spec = model.spec_class.from_dict(unpack_json(saved["specification"]))
            part.restore(categories, saved)
    return taught(Lessons(**under("lessons", arrays)), **models)
