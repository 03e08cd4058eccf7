"""Choose the rows to test on."""

from typing import NamedTuple

import numpy as np
import polars as pl

from placekind.arrays import Bools
from placekind.errors import PlacekindError, choices
from placekind.estimator.copies import deal_rows, first_copies
from placekind.geo.points import is_located, split_into_areas, to_points
from placekind.learning.folds import FOLDS
from placekind.progress import log

SPLITS = ("auto", "column", "random", "area", "ordered")
# From here on, one fifth of the rows is test enough.
LARGE_TABLE = 20_000


class Splits(NamedTuple):
    description: str  # It completes "Tested on".
    explanation: str  # A sentence for the report.
    tests: list[Bools]  # One for each run: the labelled rows to test on. The others train.


def marked_for_test(rows: pl.DataFrame) -> Bools:
    if "split" not in rows.columns:
        return np.zeros(len(rows), bool)
    return rows["split"].is_in(["test", "testing"]).to_numpy()


def make_splits(
    rows: pl.DataFrame, split: str, folds: int | None, seed: int, needs_training: bool = True
) -> Splits:
    """Choose the test rows. If no model `needs_training`, none has to be kept back for that."""
    if split not in SPLITS:
        raise PlacekindError(f"There is no split {split!r}. {choices(split, SPLITS)}")
    if split in ("column", "ordered") and folds is not None:
        raise PlacekindError(f"--split {split} has no folds. Leave out --folds or --split.")
    labelled = rows["category"].is_not_null().to_numpy()
    marked, is_auto = marked_for_test(rows) & labelled, split == "auto" and folds is None
    if is_auto and not (needs_training or marked.any()):
        return Splits("every labelled row", "The model had been trained beforehand.", [labelled])

    if split == "column" or (is_auto and "split" in rows.columns):
        if not marked.any():
            raise PlacekindError(
                "No labelled row has 'test' in a split column. Mark some, or use --split random."
            )
        how = "These were the rows that the table's split column marks for testing."
        return Splits("the split column", how, [marked])

    if split == "ordered":
        if labelled.sum() < FOLDS:
            raise PlacekindError(f"An ordered split needs at least {FOLDS} labelled rows.")
        last = labelled & (labelled.cumsum() > labelled.sum() * 4 // 5)
        return Splits("the last fifth", "These were the last fifth of the labelled rows.", [last])

    count = FOLDS if folds is None else folds
    distinct = len(np.unique(first_copies(rows)[labelled]))
    if not 2 <= count <= distinct:
        raise PlacekindError(
            f"Cannot make {count} folds from {distinct} different labelled rows. "
            "There must be at least 2 folds, and a labelled row for each."
        )
    numbers = np.full(len(rows), -1)
    if split == "area":
        numbers[labelled] = _areas(rows.filter(labelled), count)
        how = f"The map was cut into {count} areas, and each area was held out in turn."
        return Splits(f"{count} areas", how, [numbers == area for area in range(count)])
    numbers[labelled] = deal_rows(rows.filter(labelled), count, seed)
    if folds is None and labelled.sum() >= LARGE_TABLE:
        how = "These were a random fifth of the labelled rows, stratified by category."
        return Splits("a random fifth", how, [numbers == 0])
    how = f"They were dealt into {count} stratified random folds, and each was held out in turn."
    return Splits(f"{count} random folds", how, [numbers == fold for fold in range(count)])


def training_rows(rows: pl.DataFrame, test: Bools) -> pl.DataFrame:
    """Leave out the test rows and their copies, which a split by column or order may part."""
    copies = first_copies(rows)
    held_out = np.isin(copies, copies[test])
    if count := (held_out & ~test & rows["category"].is_not_null().to_numpy()).sum():
        log.warning(f"Not learning from {count:,} rows that are copies of test rows.")
    return rows.filter(~held_out)


def _areas(rows: pl.DataFrame, count: int) -> np.ndarray:
    if "lon" in rows.columns:
        points = to_points(rows["lon"].to_numpy(), rows["lat"].to_numpy())
        if is_located(points).sum() >= count:
            return split_into_areas(points, count)
    raise PlacekindError("A split by area needs rows with positions. Use --split random.")


def without_learned_rows(splits: Splits, learned: Bools) -> Splits:
    tests = [test & ~learned for test in splits.tests if (test & ~learned).any()]
    if not tests:
        raise PlacekindError(
            "The model learned from every one of the test rows, so it cannot be tested on them. "
            "Give other rows, or leave out --model to train and test on parts of this table."
        )
    if left_out := sum(int((test & learned).sum()) for test in splits.tests):
        log.warning(f"Leaving out {left_out:,} test rows that the model learned from.")
    return splits._replace(tests=tests)
