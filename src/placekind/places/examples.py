"""Out-of-fold examples: the training places, made to look like the new places that will come."""

import math
from typing import NamedTuple, Self

import numpy as np

from placekind.arrays import Bools, Floats, Ints
from placekind.geo.points import split_into_areas
from placekind.learning.folds import deal_folds, mask_at_random
from placekind.learning.shortlist import Candidates
from placekind.places.data import DETAILS, NAME, PHOTOS, POSITION, Places

# The network is small and gains little from more.
MAX_PLACES, MAX_CELLS = 100_000, 15_000_000
SHARE_BY_AREA = 0.35
SHARE_WITHOUT_NAME = 0.05
SHARE_WITHOUT_PHOTOS = 0.15
SHARE_WITHOUT_DETAILS = 0.15
SHARE_FAR_AWAY = 0.3


class ExampleSet(NamedTuple):
    """Training places as the network learns from them: no feature may depend on their own label."""

    rows: Ints  # Which training places.
    places: Places  # The same places, masked.
    # For every training place, its area. If given, no label in a place's own area may be used.
    areas: Ints | None = None


def plan_examples(
    places: Places, usable: Ints, cells: int, areas: int, rng: np.random.Generator
) -> list[ExampleSet]:
    """Draw two sets of examples: among labelled places, and in one of `areas` with no labels.

    An example's features take memory for this many `cells`, such as one for each category.
    """
    count = min(len(usable), MAX_PLACES, MAX_CELLS // cells)
    rows = np.sort(rng.choice(usable, count, replace=False))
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
    """Plan the folds of each set of examples: at random, or by its areas.

    Where only some places are examples, fewer folds of the same size hold them all.
    """
    rows, dealt = example_sets[0].rows, np.full(len(labels), -1)
    needed = math.ceil(count * len(rows) / len(labels))
    dealt[rows] = deal_folds(labels[rows], needed, np.random.default_rng(seed))
    parts = [dealt if examples.areas is None else examples.areas for examples in example_sets]
    return [
        Fold(np.flatnonzero(folds != fold), number, np.flatnonzero(folds[examples.rows] == fold))
        for number, (folds, examples) in enumerate(zip(parts, example_sets, strict=True))
        for fold in np.unique(folds[examples.rows])
    ]


class Learned(NamedTuple):
    """A network's answer for some places."""

    logits: Floats  # Shortlist logits, if there is a shortlist.
    candidates: Candidates
    present: Bools  # [places, kinds of evidence]: which kinds each place has.

    @property
    def evidence_count(self) -> int:
        """How many combinations of evidence there are."""
        return int(2 ** self.present.shape[1])

    def groups(self, situations: Ints) -> Ints:
        """Number each place's calibration group, by its situation and the evidence that it has."""
        evidence = self.present @ 2 ** np.arange(self.present.shape[1])
        return np.asarray(evidence + self.evidence_count * situations)


class HeldOutPlaces(NamedTuple):
    """Masked training places, and the answers of a network that never saw their labels."""

    places: Places
    rows: Ints  # Which training places they are.
    learned: Learned
    weights: Floats  # How many places each stands for, in a table without details.

    @classmethod
    def of(cls, places: Places, sets: list[ExampleSet], numbers: Ints, learned: Learned) -> Self:
        masked = Places.join([examples.places for examples in sets])[numbers]
        rows = np.concatenate([examples.rows for examples in sets])[numbers]
        # Where a table lacks the other columns, so do the places that would have had them.
        is_hidden = places.has_details[rows] & ~masked.has_details
        return cls(masked, rows, learned, np.where(is_hidden, 1 / SHARE_WITHOUT_DETAILS, 1))
