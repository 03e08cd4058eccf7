"""Pose the training places in each situation that new places will be in."""

import math
from typing import NamedTuple

import numpy as np

from placekind.arrays import Ints
from placekind.geo.points import split_into_areas
from placekind.learning.folds import deal_folds
from placekind.places.data import Places, Rehearsal

# The fusion is small and gains little from more. Features take memory for each place and category.
MOST_PLACES, MOST_CELLS = 100_000, 15_000_000
AREAS = 3
SHARE_BY_AREA = 0.35
SHARE_WITHOUT_NAME = 0.05
SHARE_WITHOUT_PHOTOS = 0.15
SHARE_FAR_AWAY = 0.3


def plan_rehearsals(places: Places, categories: int, rng: np.random.Generator) -> list[Rehearsal]:
    """Two rehearsals: among labelled places, and in a whole area that has no labels."""
    count = min(len(places), MOST_PLACES, MOST_CELLS // categories)
    rows = np.sort(rng.choice(len(places), count, replace=False))
    # Places that really have no name are not like the others, so made-up ones only top them up.
    hidden_names = max(0.0, SHARE_WITHOUT_NAME - int((places.names == "").sum()) / len(places))

    def rehearse(rows: Ints, hidden_positions: float, areas: Ints | None) -> Rehearsal:
        names, positions = rng.random((2, len(rows)))
        photos = rng.spawn(1)[0].random(len(rows)) < SHARE_WITHOUT_PHOTOS
        posed = places[rows].without(names < hidden_names, positions < hidden_positions, photos)
        return Rehearsal(rows, posed, areas)

    by_area = rng.choice(rows, int(np.ceil(count * SHARE_BY_AREA)), replace=False)
    return [
        rehearse(rows, 0.0, None),
        rehearse(by_area, SHARE_FAR_AWAY, split_into_areas(places.points, AREAS)),
    ]


class Fold(NamedTuple):
    """A model that learns from the `taught` training places may answer for the `asked` ones."""

    rehearsal: int
    asked: Ints  # Positions in that rehearsal.
    taught: Ints


def plan_folds(rehearsals: list[Rehearsal], labels: Ints, count: int, seed: int) -> list[Fold]:
    """For views that learn from labels: `count` random folds, or else the rehearsal's areas.

    Where only some of the places are rehearsed, fewer folds of the same size hold them all.
    """
    asked, random_folds, planned = rehearsals[0].rows, np.full(len(labels), -1), []
    needed = math.ceil(count * len(asked) / len(labels))
    random_folds[asked] = deal_folds(labels[asked], needed, np.random.default_rng(seed))
    for number, rehearsal in enumerate(rehearsals):
        folds = random_folds if rehearsal.areas is None else rehearsal.areas
        own = folds[rehearsal.rows]
        for fold in np.unique(own):
            planned.append(Fold(number, np.flatnonzero(own == fold), np.flatnonzero(folds != fold)))
    return planned
