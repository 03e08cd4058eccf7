"""Rank labelled rows by how likely their label is wrong."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from placekind.arrays import Floats, Ints
from placekind.errors import TooFewLabelsError
from placekind.learning.folds import FOLDS, deal_rows
from placekind.learning.precedents import Precedents
from placekind.learning.predictions import DECIMALS, best_few, prediction_columns
from placekind.progress import Quiet, log, track

if TYPE_CHECKING:
    from placekind.learning.classifier import Classifier

# Before a row is looked at, the chance that its label is wrong. It does not change the ranking.
ERROR_RATE = 0.05
LEAST_SUSPECT, LEAST_SURE = 0.5, 0.7
FEWEST_LABELS = 2 * FOLDS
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


def suspicion(chance: Floats, share: Floats) -> Floats:
    """The chance that a label is wrong, by Bayes' rule, if mistakes fall on labels by their share.

    `chance` is what the label got from a model that never saw it. A rare label gets little even
    where it is right, so the same chance is less suspect for it than for a common one.
    """
    mistaken = ERROR_RATE * share * (1 - chance)
    return np.asarray(mistaken / (mistaken + (1 - ERROR_RATE) * chance))


def audit(classifier: "Classifier", rows: pl.DataFrame) -> tuple[pl.DataFrame, AuditSummary]:
    """The columns to add to the labelled rows, most suspect first. `row` says which each is."""
    labelled = rows["category"].is_not_null().arg_true().to_numpy().astype(np.int64)
    labels = rows["category"].drop_nulls()
    if len(labels) < FEWEST_LABELS or labels.filter(labels.is_duplicated()).n_unique() < 2:
        raise TooFewLabelsError(
            f"An audit needs at least {FEWEST_LABELS} labelled rows, and two categories that occur "
            f"twice. The table has {len(labels):,} labels. If they are in another column, name it "
            "with --category-column."
        )
    log.info(f"Checking {len(labelled):,} labels, each by a model that never saw it.")
    folds, parts, quiet = deal_rows(rows[labelled], FOLDS, classifier.seed), [], Quiet()
    for fold in track(np.unique(folds), "Checking labels", len(np.unique(folds))):
        asked = labelled[folds == fold]
        with quiet:
            model = classifier.fresh(rows)
            model.fit_rows(rows.with_columns(rows["category"].scatter(asked, None)))
            for first in range(0, len(asked), ROWS_PER_BATCH):
                parts.append(_judged(model, rows, asked[first : first + ROWS_PER_BATCH]))
    judged = pl.concat(parts, how="diagonal").sort("suspicion", "row", descending=[True, False])
    judged = judged.with_columns(pl.col("suspicion").round(DECIMALS))

    labels = rows["category"][judged["row"]]
    differs = (judged["predicted_category"] != labels).arg_true()
    asked, suggested = judged["row"][differs].to_numpy(), judged["predicted_category"][differs]
    lines = Precedents(rows).in_words(asked, suggested).replace("", None)
    judged.insert_column(
        judged.columns.index("suspicion") + 1,
        labels.clear(len(labels)).scatter(differs, lines).alias("evidence"),
    )
    return judged, _summary(judged, labels)


def _judged(model: "Classifier", rows: pl.DataFrame, asked: Ints) -> pl.DataFrame:
    labels = rows["category"][asked]
    probabilities, _, _, details = model.assess_rows(rows[asked].drop("category"))
    shares = rows["category"].drop_nulls().value_counts(normalize=True)
    share = labels.replace_strict(*shares.get_columns()).to_numpy()
    numbers, (best, ranked) = model.label_numbers(labels), best_few(probabilities)
    # A label that stands nowhere else is suspect only as far as the model is sure of another.
    own = np.where(
        numbers >= 0, probabilities[np.arange(len(asked)), numbers], share * (1 - best[:, 0])
    )
    suspicions = suspicion(own, share)
    columns = prediction_columns(model.categories, best, ranked, suspicions >= LEAST_SUSPECT)
    return columns.with_columns(
        pl.Series("suspicion", suspicions), pl.Series("row", asked), *details.get_columns()
    )


def _summary(judged: pl.DataFrame, labels: pl.Series) -> AuditSummary:
    """A mistake that is made often is partly learned, and so its rows are less suspect. They still
    count as confusions wherever the model is sure of another category."""
    is_sure = (pl.col("confidence") >= LEAST_SURE) | pl.col("needs_review")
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
