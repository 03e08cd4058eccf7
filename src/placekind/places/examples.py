"""Out-of-fold examples: the training places, made to look like the new places that will come."""

import math
from typing import NamedTuple, Self

import numpy as np

from placekind.arrays import Floats, Ints
from placekind.geo.points import split_into_areas
from placekind.learning.folds import deal_folds
from placekind.learning.masking import mask_at_random
from placekind.places.data import DETAILS, NAME, PHOTOS, POSITION, ExampleSet, Places, Said

# The fusion is small and gains little from more.
MAX_PLACES, MAX_CELLS = 100_000, 15_000_000
SHARE_BY_AREA = 0.35
SHARE_WITHOUT_NAME = 0.05
SHARE_WITHOUT_PHOTOS = 0.15
SHARE_WITHOUT_DETAILS = 0.15
SHARE_FAR_AWAY = 0.3


def plan_examples(
    places: Places, cells: int, areas: int, rng: np.random.Generator
) -> list[ExampleSet]:
    """Two sets: among labelled places, and in one of some whole `areas` that has no labels.

    An example's features take memory for this many `cells`, such as one for each category.
    """
    count = min(len(places), MAX_PLACES, MAX_CELLS // cells)
    rows = np.sort(rng.choice(len(places), count, replace=False))
    # Places that really have no name are not like the others, so made-up ones only top them up.
    hidden_names = max(0.0, SHARE_WITHOUT_NAME - int((places.names == "").sum()) / len(places))

    def examples(rows: Ints, hidden_positions: float, areas: Ints | None) -> ExampleSet:
        shown = np.full(len(rows), NAME | POSITION | PHOTOS | DETAILS)
        shown = mask_at_random(shown, {NAME: hidden_names, POSITION: hidden_positions}, rng)
        shown = mask_at_random(
            shown, {PHOTOS: SHARE_WITHOUT_PHOTOS, DETAILS: SHARE_WITHOUT_DETAILS}, rng.spawn(1)[0]
        )
        return ExampleSet(rows, places[rows].masked(shown), areas)

    by_area = rng.choice(rows, int(np.ceil(count * SHARE_BY_AREA)), replace=False)
    return [
        examples(rows, 0.0, None),
        examples(by_area, SHARE_FAR_AWAY, split_into_areas(places.points, areas)),
    ]


class Fold(NamedTuple):
    training: Ints  # Training places.
    number: int  # Of an example set.
    validation: Ints  # Those of its examples whose labels are not among them.


def plan_folds(example_sets: list[ExampleSet], labels: Ints, count: int, seed: int) -> list[Fold]:
    """They are random, or a set's areas.

    Where only some places are examples, fewer folds of the same size hold them all.
    """
    rows, dealt = example_sets[0].rows, np.full(len(labels), -1)
    needed = math.ceil(count * len(rows) / len(labels))
    dealt[rows] = deal_folds(labels[rows], needed, np.random.default_rng(seed))
    parts = [dealt if examples.areas is None else examples.areas for examples in example_sets]
    return [
        Fold(np.flatnonzero(own != fold), number, np.flatnonzero(own[examples.rows] == fold))
        for number, (own, examples) in enumerate(zip(parts, example_sets, strict=True))
        for fold in np.unique(own[examples.rows])
    ]


class HeldOut(NamedTuple):
    """Masked training places, and what was said of them by a model that never saw their labels."""

    places: Places
    rows: Ints  # Which training places they are.
    said: Said
    weights: Floats  # How many places each stands for, in a table without details.

    @classmethod
    def of(cls, places: Places, example_sets: list[ExampleSet], examples: Ints, said: Said) -> Self:
        masked = Places.join([own.places for own in example_sets])[examples]
        rows = np.concatenate([own.rows for own in example_sets])[examples]
        # Where a table lacks the other columns, so do the places that would have had them.
        is_hidden = places.has_details[rows] & ~masked.has_details
        weights = np.where(is_hidden, 1 / SHARE_WITHOUT_DETAILS, 1).astype(np.float32)
        return cls(masked, rows, said, weights)
