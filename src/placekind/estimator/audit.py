"""Rank labelled rows by how likely their label is wrong."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from placekind.arrays import Ints
from placekind.errors import TooFewLabelsError
from placekind.estimator.copies import deal_rows
from placekind.estimator.model import Model
from placekind.estimator.precedents import Precedents
from placekind.estimator.predictions import DECIMALS, Ranking, top_few
from placekind.learning.audit import suspicion
from placekind.learning.folds import FOLDS
from placekind.progress import Quiet, log, track

MIN_SUSPICION, MIN_CONFIDENCE = 0.5, 0.7
MIN_LABELS = 2 * FOLDS
CONFUSIONS_SHOWN = 10
ROWS_PER_BATCH = 10_000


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

    def __str__(self) -> str:
        lines = [f"Labels checked: {self.labelled:,}", f"Likely to be wrong: {self.to_review:,}"]
        if self.confusions:
            lines.append("The commonest confusions:")
        lines += [
            f"  {rows:,} labelled {label!r} look like {suggested!r} ({share:.1%} of that label)"
            for label, suggested, rows, share in self.confusions[:CONFUSIONS_SHOWN]
        ]
        return "\n".join(lines)


def audit(untrained: Model, rows: pl.DataFrame) -> tuple[pl.DataFrame, AuditSummary]:
    """The columns to add to the labelled rows, most suspect first. `row` says which each is."""
    labelled = rows["category"].is_not_null().arg_true().to_numpy().astype(np.int64)
    labels = rows["category"].drop_nulls()
    if len(labels) < MIN_LABELS or labels.filter(labels.is_duplicated()).n_unique() < 2:
        raise TooFewLabelsError(
            f"An audit needs at least {MIN_LABELS} labelled rows, and two categories that occur "
            f"twice. The table has {len(labels):,} labels. If they are in another column, name it "
            "with --category-column."
        )
    log.info(f"Checking {len(labelled):,} labels, each by a model that never saw it.")
    folds, parts, quiet = deal_rows(rows[labelled], FOLDS, untrained.options.seed), [], Quiet()
    for fold in track(np.unique(folds), "Checking labels", len(np.unique(folds))):
        validation = labelled[folds == fold]
        with quiet:
            model = untrained.clone(rows)
            model.fit(rows.with_columns(rows["category"].scatter(validation, None)))
            for first in range(0, len(validation), ROWS_PER_BATCH):
                parts.append(_judged(model, rows, validation[first : first + ROWS_PER_BATCH]))
    judged = pl.concat(parts, how="diagonal").sort("suspicion", "row", descending=[True, False])
    judged = judged.with_columns(pl.col("suspicion").round(DECIMALS))

    labels = rows["category"][judged["row"]]
    differs = (judged["predicted_category"] != labels).arg_true()
    validation, suggested = judged["row"][differs].to_numpy(), judged["predicted_category"][differs]
    lines = Precedents(rows).in_words(validation, suggested).replace("", None)
    judged.insert_column(
        judged.columns.index("suspicion") + 1,
        labels.clear(len(labels)).scatter(differs, lines).alias("evidence"),
    )
    return judged, _summary(judged, labels)


def _judged(model: Model, rows: pl.DataFrame, validation: Ints) -> pl.DataFrame:
    labels = rows["category"][validation]
    probabilities, _, _, details = model.assess(rows[validation].drop("category"))
    shares = rows["category"].drop_nulls().value_counts(normalize=True)
    share = labels.replace_strict(*shares.get_columns()).to_numpy()
    suspicions = suspicion(probabilities, model.label_numbers(labels), share)
    columns = Ranking(
        model.categories, *top_few(probabilities), suspicions >= MIN_SUSPICION
    ).to_columns()
    return columns.with_columns(
        pl.Series("suspicion", suspicions), pl.Series("row", validation), *details.get_columns()
    )


def _summary(judged: pl.DataFrame, labels: pl.Series) -> AuditSummary:
    """A mistake that is made often is partly learned, and so its rows are less suspect. They still
    count as confusions wherever the model is sure of another category."""
    is_sure = (pl.col("confidence") >= MIN_CONFIDENCE) | pl.col("needs_review")
    pairs = (
        judged.with_columns(label=labels)
        .with_columns(with_label=pl.len().over("label"))
        .filter(is_sure, pl.col("predicted_category") != pl.col("label"))
        .group_by("label", "predicted_category")
        .agg(rows=pl.len(), share=pl.len() / pl.col("with_label").first())
        .sort("rows", "label", "predicted_category", descending=[True, False, False])
    )
    flagged = int(judged["needs_review"].sum())
    return AuditSummary(len(judged), flagged, [Confusion(*pair) for pair in pairs.rows()])
