"""Spend a budget of questions: ask about the rows that teach most, learn, and ask again."""

import logging

import numpy as np
import polars as pl

from placekind.arrays import Floats, Ints
from placekind.errors import PlacekindError, ServerError
from placekind.estimator.model import Model
from placekind.estimator.order import mixed, teaching_order
from placekind.estimator.predictions import TeacherSummary
from placekind.estimator.teacher.fusion import Lessons, taught, text_keys
from placekind.extras import require
from placekind.learning.calibration import CERTAINTY_Z
from placekind.progress import Quiet, log, track
from placekind.tables.fields import details_among
from placekind.tables.reviewed import BULK, picked
from placekind.tables.rows import is_place

BATCH, EXAMPLES, CONTROLS, MAX_TEXT = 20, 10, 10, 500
FIRST_ROUND = 200  # Each later round is as large as all before it.
POOL, PER_TEXT = 20_000, 3  # The rounds see this many unlabelled rows, and this many of one name.
MIN_CHANGED = 0.03  # Asking stops once a round's answers change fewer of its rows' predictions.
ENOUGH_LABELS = 200  # With these, the student is calibrated on the user's labels alone.
USUAL_SKILL, MAX_SKILL, SKILL_SAMPLE = 0.6, 0.95, 5_000


def teach(model: Model, rows: pl.DataFrame) -> Model:
    """Train on the rows' labels and, with the option `llm`, on a language model's answers too."""
    if model.options.llm is None:
        return model.fit(rows)
    course = Course(model, model.prepare(rows))
    try:
        course.ask_in_rounds()
    except ServerError as error:
        if not course.summary.answered:
            raise
        log.warning(f"{error} Going on with the answers so far. Run it again to ask the rest.")
    model = course.learn(course.rows)
    if course.summary.asked and model.pipeline and "student" not in model.pipeline.scorers:
        log.warning("The language model's answers are no better than guesses, and are not used.")
    model.teacher_summary = course.summary
    return model


class Course:
    """What has been asked so far. Rows are numbered as in the `pool`, which is shuffled."""

    def __init__(self, model: Model, rows: pl.DataFrame) -> None:
        self.summary, self.server, self.options = TeacherSummary(), None, model.options
        if not callable(self.options.llm):
            require("llm")
            from placekind.estimator.teacher.server import Server

            self.server = Server(model, self.summary)
        self.untaught, self.text = model.fit(rows), model.text_column
        self.rows = rows = rows.with_columns(key=text_keys(rows[self.text]))
        has_label, size = pl.col("category").is_not_null(), PER_TEXT * self.options.llm_budget
        drawn = rows.select("key", "category").with_row_index().filter(is_place(rows))
        drawn = drawn.sample(fraction=1, shuffle=True, seed=self.options.seed)
        drawn = drawn.filter(has_label | (pl.int_range(pl.len()).over("key") < PER_TEXT))
        drawn = drawn.filter(has_label | ((~has_label).cum_sum() <= max(POOL, size)))
        self.pool = rows[drawn["index"]]
        self.keys, self.answers = self.pool["key"].to_numpy(), dict[int, int]()
        details = details_among(rows.columns) if model.kind == "places" else []
        self.fields = [self.text, *(name for name in details if (rows[name] != "").any())]
        labelled = self.pool.filter(has_label, pl.col(self.text) != "")
        labelled = labelled.filter(pl.col("category").is_first_distinct()).head(EXAMPLES)
        self.examples = self._records(labelled, "category")

    def ask_in_rounds(self) -> None:
        budget, current, changed = self.options.llm_budget, self.untaught, 1.0
        if self.server:
            shown = f", and {len(self.examples)} labelled rows as examples" if self.examples else ""
            log.warning(
                f"Sending {self.server.host} ({self.server.name}) the categories, and the "
                f"{', '.join(self.fields)} of at most {budget:,} rows{shown}."
            )
        while len(chosen := self._choose(current, budget - len(self.answers), changed)):
            batches = np.split(chosen, range(BATCH, len(chosen), BATCH))
            asked = track(batches, "Asking the language model", len(batches))
            before = np.concatenate([self._ask(current, batch) for batch in asked])
            if len(self.answers) == budget:
                break
            current = self.learn(self.pool)
            changed = float(np.mean(current.best(self.pool[chosen]) != before))

    def learn(self, rows: pl.DataFrame) -> Model:
        """Train a student on the labels and the answers, and join it to the untaught model."""
        given = np.array([*self.answers.items()], np.int64).reshape(-1, 2)
        (asked, answers), student = given[given[:, 1] >= 0].T, self.untaught.clone()
        labels = self.untaught.label_numbers(self.pool["category"].drop_nulls())
        counts = np.bincount(np.append(labels, answers), minlength=len(student.categories))
        skill = _skill(self.untaught, self.pool[asked[:SKILL_SAMPLE]], answers[:SKILL_SAMPLE])
        is_tested = self.pool["category"].filter(~picked(self.pool, BULK)).count() >= ENOUGH_LABELS
        lessons = Lessons(self.keys[asked], answers, counts, *np.atleast_1d(skill, is_tested))
        if skill:
            names = pl.Series([*student.categories, None])[lessons.about(rows["key"].to_numpy())]
            names = names.set(~rows["key"].is_first_distinct(), None)  # A chain is one answer.
            # Like a prediction that was accepted unseen, an answer then calibrates nothing.
            is_unchecked = picked(rows, BULK) | (names.is_not_null() & is_tested)
            pick = pl.when(is_unchecked).then(pl.lit(BULK))
            rows = rows.with_columns(rows["category"].fill_null(names), pick=pick)
            student.labels_only = self.untaught.labels_only
            with Quiet(logging.ERROR):  # The first training has said all that concerns the user.
                student.fit(rows, categories_from=self.rows)
        return taught(lessons, untaught=self.untaught, student=student)

    def _choose(self, current: Model, left: int, changed: float) -> Ints:
        """Choose a round's rows among the flagged ones whose name has no label and no answer."""
        is_settled = np.isin(self.keys, self.keys[[*self.answers]])
        is_settled |= np.isin(self.keys, self.keys[self.pool["category"].is_not_null()])
        rows = np.flatnonzero(~is_settled & (self.pool[self.text] != "").to_numpy())
        found, lead = current.predict(self.pool[rows]), np.ones(len(self.keys))
        doubtful = self._distinct(rows[found.needs_review])
        # The teacher is first tried on a few rows that placekind is sure of, of many categories.
        sure = pl.DataFrame({"row": rows, "best": found.ranked[:, 0]})
        sure = sure[np.argsort(-found.confidences[:, 0], kind="stable")[:FIRST_ROUND]]
        sure = sure.sort(pl.int_range(pl.len()).over("best"), maintain_order=True)
        surest = self._distinct(sure["row"].to_numpy())
        controls = surest[: 0 if self.answers else min(CONTROLS, len(doubtful), left // 4)]
        if len(doubtful) <= left:
            return self._distinct(np.append(doubtful, controls))[:left]
        if changed < MIN_CHANGED:
            log.info("Asking no more, since the last answers changed hardly any prediction.")
            return rows[:0]
        size = max(FIRST_ROUND, len(self.answers))
        size = left if left < 2 * size else size
        lead[rows] = np.where(found.needs_review, np.subtract(*found.confidences.T[:2]), 1)
        order = teaching_order(self.pool[self.text], lead, is_settled, size)
        return self._distinct(np.append(controls, mixed(order, doubtful)[0]))[:size]

    def _ask(self, current: Model, batch: Ints) -> Ints:
        """Note the answers for a batch, and give what was predicted for it before."""
        before, rows = _probabilities(current, self.pool[batch]), self._records(self.pool[batch])
        if callable(self.options.llm):
            said = list(self.options.llm(rows, list(current.categories)))
            self.summary.calls += 1
        elif self.server:
            said = self.server.ask(rows, before.sum(axis=0), self.examples)
        if len(said) != len(rows):
            raise PlacekindError("The llm function must give a category, or None, for each row.")
        names = pl.Series([None if name is None else str(name) for name in said], dtype=pl.String)
        answers, predicted = current.label_numbers(names), before.argmax(axis=1)
        self.answers.update(zip(batch, answers, strict=True))
        self.summary.asked += len(batch)
        self.summary.answered += int(np.sum(answers >= 0))
        self.summary.agreeing += int(np.sum(answers == predicted))
        return np.asarray(predicted)

    def _distinct(self, rows: Ints) -> Ints:
        return rows[np.sort(np.unique(self.keys[rows], return_index=True)[1])]

    def _records(self, rows: pl.DataFrame, *more: str) -> list[dict[str, str]]:
        records = rows.select(pl.col(self.fields).str.head(MAX_TEXT), *more).to_dicts()
        return [{name: value for name, value in row.items() if value} for row in records]


def _skill(untaught: Model, rows: pl.DataFrame, answers: Ints) -> float:
    """Estimate the share of rows that the teacher knows, and does not guess, with no label.

    One that knew them all would agree with the untaught model as often as that expects to be right.
    Where that model has no idea, as with a list of bare codes, the usual skill is assumed.
    """
    if not len(rows):
        return 0
    beliefs, every = _probabilities(untaught, rows), np.arange(len(rows))
    shares = np.bincount(answers, minlength=beliefs.shape[1]) / len(rows)
    trust = beliefs.max(axis=1) ** 2  # Its faint beliefs may be no more than noise.
    agreed, expected = trust @ beliefs[every, answers], trust @ (beliefs**2).sum(axis=1)
    chance, variances = trust @ beliefs @ shares, beliefs**2 @ shares - (beliefs @ shares) ** 2
    luck = CERTAINTY_Z * np.sqrt(trust**2 @ variances.clip(min=0))
    skill = (max(agreed - chance - luck, 0) + USUAL_SKILL) / (max(expected - chance, 0) + 1)
    return float(min(skill, MAX_SKILL)) if skill > min(untaught.fitted["teacher"]["skills"]) else 0


def _probabilities(model: Model, rows: pl.DataFrame) -> Floats:
    return np.asarray(model.predict(rows, in_full=True).probabilities)
