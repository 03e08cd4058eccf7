"""Rank labelled rows by how likely their label is wrong."""

import threading
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from placekind.arrays import Floats, Ints
from placekind.errors import TooFewLabelsError
from placekind.estimator.copies import deal_rows
from placekind.estimator.model import Model
from placekind.estimator.precedents import Precedents
from placekind.estimator.predictions import DECIMALS, IN_A_PATTERN, SURE_COLUMNS, Predictions
from placekind.learning.folds import FOLDS
from placekind.parallel import in_threads, single_threaded
from placekind.progress import Quiet, log, track

MIN_SUSPICION, MIN_CONFIDENCE = 0.5, 0.7
# Before a row is looked at, the chance that its label is wrong. It does not change the ranking.
ERROR_RATE = 0.05
MIN_LABELS = 2 * FOLDS
CONFUSIONS_SHOWN = 10
ROWS_PER_BATCH, MAX_IN_PAIRS = 10_000, 100_000


class Confusion(NamedTuple):
    label: str
    suggested: str
    rows: int
    share: float  # Of the rows with that label.


@dataclass(frozen=True)
class AuditSummary:
    labelled: int
    to_review: int
    confusions: list[Confusion]  # The commonest first.
    patterns: list[Confusion]  # Mistakes that seem to be made every time.

    def __str__(self) -> str:
        lines = [f"Labels checked: {self.labelled:,}", f"Likely to be wrong: {self.to_review:,}"]
        for title, found in (
            ("Seemingly made every time", self.patterns),
            ("The commonest confusions", self.confusions),
        ):
            if found:
                lines.append(f"{title}:")
            lines += [
                f"  {rows:,} labelled {label!r} look like {kind!r} ({share:.1%} of that label)"
                for label, kind, rows, share in found[:CONFUSIONS_SHOWN]
            ]
        return "\n".join(lines)


def audit(
    untrained: Model, rows: pl.DataFrame, others: pl.Series
) -> tuple[pl.DataFrame, AuditSummary]:
    """Give the columns to add to the labelled rows, most suspect first, with each one's `row`.

    `others` lists each row's further labels, which are as right as its first.
    """
    labelled = rows["category"].is_not_null().arg_true().to_numpy().astype(np.int64)
    labels = rows["category"].drop_nulls()
    if len(labels) < MIN_LABELS or labels.filter(labels.is_duplicated()).n_unique() < 2:
        raise TooFewLabelsError(
            f"An audit needs at least {MIN_LABELS} labelled rows, and two categories that occur "
            f"twice. The table has {len(labels):,} labels. If they are in another column, name it "
            "with --category-column."
        )
    log.info(f"Checking {len(labelled):,} labels, each by a model that never saw it.")
    rows = untrained.prepare(rows)
    parts = _judged_by_folds(untrained, rows, others, labelled)
    judged = _with_patterns(pl.concat(parts, how="diagonal"), untrained.find_patterns(rows), others)
    judged = judged.sort("suspicion", "row", descending=[True, False])
    judged = judged.with_columns(pl.col("suspicion").round(DECIMALS))

    labels = rows["category"][judged["row"]]
    differs = (judged["predicted_category"] != labels).arg_true()
    queries, suggested = judged["row"][differs].to_numpy(), judged["predicted_category"][differs]
    lines = Precedents(rows).in_words(queries, suggested).replace("", None)
    evidence = labels.clear(len(labels)).scatter(differs, lines).alias("evidence")
    evidence = evidence.set(judged["in_pattern"], IN_A_PATTERN)
    judged.insert_column(judged.columns.index("suspicion") + 1, evidence)
    is_other = others[judged["row"]].list.contains(judged["predicted_category"]).fill_null(False)
    return judged.drop("in_pattern"), _summary(judged, labels, is_other)


def suspicion(probabilities: Floats, labels: Ints, shares: Floats) -> Floats:
    """Give each label's chance of being wrong, by Bayes' rule, if mistakes fall by share.

    A rare label gets little probability even where it is right, so the same is less suspect for it.

    Args:
        probabilities: [rows, categories], from models that never saw the row's label.
        labels: [rows], or -1 for a label that those models lack. It is suspect only as far as they
            are sure of another.
        shares: [rows]: the share of the table that has the row's label.
    """
    unknown = shares * (1 - probabilities.max(axis=1))
    probability = np.where(labels >= 0, probabilities[np.arange(len(labels)), labels], unknown)
    mistaken = ERROR_RATE * shares * (1 - probability)
    return np.asarray(mistaken / (mistaken + (1 - ERROR_RATE) * probability))


def _with_patterns(judged: pl.DataFrame, patterns: pl.DataFrame, others: pl.Series) -> pl.DataFrame:
    """The folds' models have learned a pattern, so its rows get the answer that found it."""
    alone = patterns.filter(
        others[patterns["row"]].list.len() == 0, pl.col("suspicion") >= MIN_SUSPICION
    )
    alone = alone.with_columns(
        pl.col("confidence").round(DECIMALS),
        needs_review=True,
        alternatives=pl.lit("{}"),
        in_pattern=True,
    )
    return judged.with_columns(in_pattern=False).update(alone, on="row")


def _judged_by_folds(
    untrained: Model, rows: pl.DataFrame, others: pl.Series, labelled: Ints
) -> list[pl.DataFrame]:
    """Most of a quick model's training takes one core, so two train at once if memory allows."""
    folds = deal_rows(rows[labelled], FOLDS, untrained.options.seed)
    in_pairs = untrained.is_quick and len(rows) <= MAX_IN_PAIRS
    watching = threading.get_ident() if in_pairs else None

    def judged(fold: int) -> list[pl.DataFrame]:
        validation, model = labelled[folds == fold], untrained.for_audit(rows)
        with Quiet(sparing=watching):
            model.fit(rows.with_columns(rows["category"].scatter(validation, None)))
            batches = np.array_split(validation, len(validation) // ROWS_PER_BATCH + 1)
            return [_judged(model, rows, others, batch) for batch in batches]

    numbers = np.unique(folds).tolist()
    with single_threaded() if in_pairs else nullcontext():
        results = in_threads(judged, numbers, most=2) if in_pairs else map(judged, numbers)
        return [*chain.from_iterable(track(results, "Checking labels", len(numbers)))]


def _judged(model: Model, rows: pl.DataFrame, others: pl.Series, validation: Ints) -> pl.DataFrame:
    labels = rows["category"][validation]
    predictions = model.predict(rows[validation].drop("category"), in_full=True)
    probabilities = predictions.probabilities
    assert probabilities is not None
    shares = rows["category"].drop_nulls().value_counts(normalize=True)
    share = labels.replace_strict(*shares.get_columns()).to_numpy()
    numbers, listed = model.label_numbers(labels).copy(), others[validation]
    for at in (listed.list.len() > 0).arg_true():  # The likeliest of a row's labels stands for all.
        given = [n for n in (numbers[at], *model.label_numbers(listed[at])) if n >= 0]
        numbers[at] = max(given, key=probabilities[at].__getitem__, default=-1)
    suspicions = suspicion(probabilities, numbers, share)
    columns = Predictions.of(
        model.categories, probabilities, suspicions >= MIN_SUSPICION
    ).to_columns()
    details = predictions.details.drop(SURE_COLUMNS, strict=False)
    return columns.with_columns(
        pl.Series("suspicion", suspicions), pl.Series("row", validation), *details.get_columns()
    )


def _summary(judged: pl.DataFrame, labels: pl.Series, is_other: pl.Series) -> AuditSummary:
    """A mistake that is made often is partly learned, and so its rows are less suspect. They still
    count as confusions wherever the model is sure of another category."""
    is_sure = (pl.col("confidence") >= MIN_CONFIDENCE) | pl.col("needs_review")
    pairs = (
        judged.with_columns(label=labels)
        .with_columns(with_label=pl.len().over("label"))
        .filter(is_sure, ~is_other, pl.col("predicted_category") != pl.col("label"))
        .group_by("in_pattern", "label", "predicted_category")
        .agg(rows=pl.len(), share=pl.len() / pl.col("with_label").first())
        .sort("rows", "label", "predicted_category", descending=[True, False, False])
    )
    confusions, patterns = (
        [Confusion(*pair[1:]) for pair in pairs.rows() if pair[0] == wanted]
        for wanted in (False, True)
    )
    return AuditSummary(len(judged), int(judged["needs_review"].sum()), confusions, patterns)
