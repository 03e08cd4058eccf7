"""Move a labelled table to another taxonomy."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.special import softmax

from placekind.arrays import Floats, Ints
from placekind.errors import PlacekindError, choices, some
from placekind.estimator.levels import Levels
from placekind.estimator.predictions import Predictions, add_predictions, spread
from placekind.knowledge.crosswalk import crosswalk as work_out
from placekind.knowledge.prior import Prior
from placekind.knowledge.world import MAIN
from placekind.parallel import in_threads, single_threaded
from placekind.places.data import Places
from placekind.places.model import PlaceModel, PlaceOptions
from placekind.places.training import CELLS_PER_BATCH
from placekind.progress import log
from placekind.tables.categories import (
    CODE_CELL,
    MAX_CATEGORIES,
    Taxonomy,
    read_crosswalk,
    report_unused,
)
from placekind.tables.columns import Columns, missing_column
from placekind.tables.frames import Table
from placekind.tables.places import read_places
from placekind.tables.rows import is_place, open_table, paths_in, with_paths
from placekind.tables.values import label_key

# Where a label is not understood, or fits no category, the name can be this sure at most.
TRUST_IN_NAME = 0.6


@dataclass(frozen=True)
class Conversion:
    table: Table  # The input, with the columns that `annotate` adds.
    crosswalk: pl.DataFrame  # `label`, `category`, `share`, and the label's number of `rows`.
    by_label: int  # Rows whose old label stands for one category. The others' names counted.
    to_review: int

    def __str__(self) -> str:
        return (
            f"Converted by the label alone: {self.by_label:,} of {len(self.table):,}\n"
            f"Rows to review: {self.to_review:,}"
        )


def convert(
    table: Any,
    categories: Any = None,
    columns: Columns | None = None,
    *,
    crosswalk: Any = None,
    level: int | None = None,
    precision: float = 0.9,
    world: str | Path | None = None,
    backbone: str | Path | None = None,
) -> Conversion:
    """Each row goes by its old label, and by its name where that label is missing or too broad.

    Args:
        table: A file's path or a table, with a column of labels. It needs no names or positions.
        categories: The new list, or a built-in one such as "naics". By default it is the
            crosswalk's, or else OpenStreetMap's tags.
        columns: The headers of columns that have unusual ones.
        crosswalk: A file or table such as an earlier result's. Labels that it lacks are worked out.
        level: Cut the new categories off after this many levels.
        precision: A row with less confidence than this needs review.
        world: The folder of a world model that `pretrain` wrote, if not the one that ships.
        backbone: The name or folder of a text model, for names that match no known term.
    """
    opened, given = (
        open_table(table, columns),
        None if crosswalk is None else read_crosswalk(crosswalk),
    )
    rows = read_places(opened, columns, check_labels=False, needs_names=False)
    if "category" not in rows.columns:
        raise missing_column(opened.table, "category")
    if categories is None:
        categories = MAIN if given is None else given["category"]
    options = PlaceOptions(
        categories=categories, level=level, precision=precision, world=world, backbone=backbone
    )
    model = PlaceModel(options)
    prior = model.lists.prior(
        model.taxonomy,
        model.world,
        model.fitted,
        np.zeros(len(model.categories), int),
        is_listed=True,
    )
    pairs = _crosswalk(with_paths(rows, opened.table, columns or {}, None), model, prior, given)

    labels = pairs["label"].unique(maintain_order=True)
    shares, known = (
        np.zeros((len(labels) + 1, len(model.categories)), np.float32),
        pairs.drop_nulls(),
    )
    cells = _numbers(known["label"], labels), model.label_numbers(known["category"])
    np.add.at(shares, cells, known["share"].to_numpy())
    numbers, levels, titles = (
        _numbers(rows["category"], labels),
        Levels(model.taxonomy),
        model.titles(),
    )

    def answer(batch: slice) -> pl.DataFrame:
        probabilities = _probabilities(rows[batch], shares[numbers[batch]], prior)
        needs_review = probabilities.max(axis=1) < precision
        found = Predictions.of(model.categories, probabilities, needs_review)
        if levels:
            sure = levels.sure_columns(
                found, probabilities, lambda sums: sums.clip(max=1), precision
            )
            found = replace(found, details=sure)
        return found.with_titles(titles).to_columns()

    size = CELLS_PER_BATCH // len(model.categories)
    with single_threaded():
        batches = [slice(first, first + size) for first in range(0, max(len(rows), 1), size)]
        added = pl.concat(in_threads(answer, batches))
    counts = np.bincount(numbers + 1, minlength=len(shares))[1:]
    return Conversion(
        add_predictions(opened.table, spread(added.filter(is_place(rows)), is_place(rows))),
        pairs.with_columns(rows=counts[_numbers(pairs["label"], labels)]),
        int((shares.max(axis=1) == 1)[numbers].sum()),
        int((added["needs_review"] & is_place(rows)).sum()),
    )


def _crosswalk(
    rows: pl.DataFrame, model: PlaceModel, prior: Prior, given: pl.DataFrame | None
) -> pl.DataFrame:
    labels = rows["category"].drop_nulls().unique().sort()
    if len(labels) > MAX_CATEGORIES:
        raise PlacekindError(
            f"The table has {len(labels):,} different labels, and the limit is "
            f"{MAX_CATEGORIES:,}. Check that --category-column is the right column."
        )
    if given is None:
        given = pl.DataFrame(
            schema={"label": pl.String, "category": pl.String, "share": pl.Float64}
        )
    if len(unknown := given["category"].filter(model.label_numbers(given["category"]) < 0)):
        raise PlacekindError(
            f"The crosswalk has the category {unknown[0]!r}, which is not on the list. "
            + choices(unknown[0], model.categories)
        )
    lacking = labels.filter(_numbers(labels, given["label"]) < 0)
    report_unused(given["label"].filter(_numbers(given["label"], labels) < 0), lacking)
    if lacking.is_empty():
        return given
    old = Taxonomy.of(labels.to_list(), paths_in(rows))
    found = work_out(
        old,
        model.taxonomy,
        prior,
        lambda listed: model.lists.link(listed, model.world, model.fitted, True, listed is old),
    )
    found = found.filter(pl.col("label").is_in(lacking.implode()))
    totals = found.group_by("label", maintain_order=True).agg(pl.sum("share"))
    if len(unsure := totals.filter(pl.col("share") < model.options.precision)["label"]):
        log.warning(
            f"These labels are unclear or fit no category, and are flagged: {some(unsure)}. "
            "To settle them, edit what --write-crosswalk writes, and give it with --crosswalk."
        )
    return pl.concat([given, found])


def _numbers(labels: pl.Series, known: pl.Series) -> Ints:
    """Each label's first place among the known ones, or -1."""
    firsts = label_key(known).to_frame("key").with_row_index().unique("key", keep="first")
    numbers = label_key(labels).replace_strict(firsts["key"], firsts["index"].cast(int), default=-1)
    return numbers.fill_null(-1).cast(pl.Int64).to_numpy()


def _probabilities(rows: pl.DataFrame, shares: Floats, prior: Prior) -> Floats:
    """The label's `shares`, weighted by how much likelier the name makes each category."""
    open_rows = np.flatnonzero(shares.max(axis=1) < 1)
    places, own = Places.of(rows[open_rows]), shares[open_rows]
    guess = prior.score(places, prior.world.embed(places.ngrams, places.points))
    outside = 1 - guess.on_list(guess.logits.argmax(axis=1), 1.0)[:, None]
    by_name = (1 - outside) * softmax(guess.logits, axis=1) + outside / shares.shape[1]
    usual = prior.world.commonness @ prior.shares + 1e-3 / shares.shape[1]
    weighted = own * np.where(places.has_name[:, None], by_name / usual, 1)
    total = own.sum(axis=1, keepdims=True).clip(max=1)
    # A bare code that is not understood says as little as no label at all.
    says_nothing = rows["category"][open_rows].str.contains(CODE_CELL).fill_null(True).to_numpy()
    trust = np.where(says_nothing[:, None] & (total == 0), 1, TRUST_IN_NAME)
    unexplained = trust * by_name + (1 - trust) / shares.shape[1]
    shares[open_rows] = total * weighted / weighted.sum(axis=1, keepdims=True).clip(min=1e-20)
    shares[open_rows] += (1 - total) * unexplained
    return shares
