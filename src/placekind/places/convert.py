"""Move a labelled table to another taxonomy."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from placekind.arrays import Arrays, Floats, Ints
from placekind.errors import PlacekindError, choices, some
from placekind.estimator.pipeline import Fused, Pipeline
from placekind.estimator.predictions import NO_COLUMNS, add_predictions, spread
from placekind.knowledge.crosswalk import crosswalk as work_out
from placekind.knowledge.prior import Prior
from placekind.knowledge.world import MAIN
from placekind.learning.calibration import UNCHANGED, Calibrator, Signals
from placekind.learning.probabilities import Probabilities
from placekind.learning.shortlist import AllCategories, Candidates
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

# Against a label that is unclear or fits no category, a name is at most this sure, and so flagged.
TRUST_IN_NAME = 0.6
BY_LABEL, BY_NAME = range(2)  # The calibration groups.
NO_CROSSWALK = pl.DataFrame(schema={"label": pl.String, "category": pl.String, "share": pl.Float64})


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
    opened = open_table(table, columns)
    given = NO_CROSSWALK if crosswalk is None else read_crosswalk(crosswalk)
    rows = read_places(opened, columns, check_labels=False, needs_names=False)
    if "category" not in rows.columns:
        raise missing_column(opened.table, "category")
    if categories is None:
        categories = MAIN if crosswalk is None else given["category"]
    options = PlaceOptions(
        categories=categories, level=level, precision=precision, world=world, backbone=backbone
    )
    model = PlaceModel(options)
    no_labels = np.zeros(len(model.categories), int)
    prior = model.lists.prior(model.taxonomy, model.world, model.fitted, no_labels, is_listed=True)
    pairs = _crosswalk(with_paths(rows, opened.table, columns or {}, None), model, given)

    labels, filled = pairs["label"].unique(maintain_order=True), pairs.drop_nulls()
    shares = np.zeros((len(labels) + 1, len(model.categories)), np.float32)  # The last is no label.
    cells = _numbers(filled["label"], labels), model.label_numbers(filled["category"])
    np.add.at(shares, cells, filled["share"].to_numpy())
    numbers = _numbers(rows["category"], labels)

    weights = np.array([UNCHANGED, UNCHANGED if prior.calibration is None else prior.calibration])
    calibrator = Calibrator(weights, np.ones(2, bool), np.ones(2, bool))
    fusion = LabelFusion(shares, prior)
    batch_size = CELLS_PER_BATCH // len(model.categories)
    model.pipeline = Pipeline(lambda batch: batch, {}, fusion, calibrator, batch_size, True)
    added = (
        model.predict(rows.with_columns(label_number=numbers)).to_columns().filter(is_place(rows))
    )
    counts = np.bincount(numbers + 1, minlength=len(shares))[1:]
    return Conversion(
        add_predictions(opened.table, spread(added, is_place(rows))),
        pairs.with_columns(rows=counts[_numbers(pairs["label"], labels)]),
        int((shares.max(axis=1) == 1)[numbers].sum()),
        int(added["needs_review"].sum()),
    )


@dataclass(frozen=True)
class LabelFusion:
    """Weighs a label's shares by how much likelier the row's name makes each category."""

    shares: Floats  # [labels, categories]
    prior: Prior

    def candidates(self, scores: Mapping[str, Any]) -> Candidates:
        return AllCategories()

    def fuse(self, rows: pl.DataFrame, scores: Mapping[str, Any], candidates: Candidates) -> Fused:
        probabilities, prior = self.shares[rows["label_number"]], self.prior
        unsettled = np.flatnonzero(probabilities.max(axis=1) < 1)
        places, shares = Places.of(rows[unsettled]), probabilities[unsettled]
        guess = prior.score(places, prior.world.embed(places.ngrams, places.points))
        on_list = guess.on_list(guess.posterior.best, 1.0)[:, None]
        by_name = on_list * guess.posterior.full + (1 - on_list) / shares.shape[1]
        usual = prior.world.commonness @ prior.shares + 1e-3 / shares.shape[1]
        weighted = shares * np.where(places.has_name[:, None], by_name / usual, 1)
        weighted /= weighted.sum(axis=1, keepdims=True).clip(min=1e-20)
        # A bare code that is not understood says as little as no label at all.
        is_blank = rows["category"].str.contains(CODE_CELL).fill_null(True).to_numpy()
        is_blank = is_blank & ~probabilities.any(axis=1)
        trust = np.where(is_blank[unsettled, None], 1, TRUST_IN_NAME)
        unexplained = trust * by_name + (1 - trust) / shares.shape[1]
        explained = shares.sum(axis=1, keepdims=True).clip(max=1)
        probabilities[unsettled] = explained * weighted + (1 - explained) * unexplained
        signals = Signals.of(np.where(is_blank, BY_NAME, BY_LABEL))
        return Fused(Probabilities(probabilities), signals, {}, NO_COLUMNS)

    def arrays(self) -> Arrays:
        return {"shares": self.shares}


def _crosswalk(rows: pl.DataFrame, model: PlaceModel, given: pl.DataFrame) -> pl.DataFrame:
    """Complete the `given` crosswalk with the table's labels that it lacks."""
    labels = rows["category"].drop_nulls().unique().sort()
    if len(labels) > MAX_CATEGORIES:
        raise PlacekindError(
            f"The table has {len(labels):,} different labels, and the limit is "
            f"{MAX_CATEGORIES:,}. Check that --category-column is the right column."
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
    old = model.lists.mapping(
        Taxonomy.of(labels.to_list(), paths_in(rows)), model.world, are_labels=True
    )
    found = work_out(old, model.lists.mapping(model.taxonomy, model.world))
    found = found.filter(pl.col("label").is_in(lacking.implode()))
    totals = found.group_by("label", maintain_order=True).agg(pl.sum("share"))
    if len(unsure := totals.filter(pl.col("share") < model.options.precision)["label"]):
        log.warning(
            f"These labels are unclear or fit no category, and are flagged: {some(unsure)}. "
            "To settle them, edit what --write-crosswalk writes, and give it with --crosswalk."
        )
    return pl.concat([given, found])


def _numbers(labels: pl.Series, among: pl.Series) -> Ints:
    """Give each label's first place `among` others, or -1."""
    firsts = label_key(among).to_frame("key").with_row_index().unique("key", keep="first")
    numbers = label_key(labels).replace_strict(firsts["key"], firsts["index"].cast(int), default=-1)
    return numbers.fill_null(-1).cast(pl.Int64).to_numpy()
