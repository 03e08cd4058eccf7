"""Out-of-fold examples: the training places, made to look like the new places that will come."""

import math
from collections.abc import Callable

import numpy as np

from placekind.arrays import Floats, Ints
from placekind.geo.points import split_into_areas
from placekind.learning.folds import deal_folds
from placekind.learning.masking import mask_at_random
from placekind.parallel import in_threads
from placekind.places.data import DETAILS, NAME, PHOTOS, POSITION, ExampleSet, Places
from placekind.progress import track

# The fusion is small and gains little from more. Features take memory for each place and category.
MAX_PLACES, MAX_CELLS = 100_000, 15_000_000
AREAS = 3
SHARE_BY_AREA = 0.35
SHARE_WITHOUT_NAME = 0.05
SHARE_WITHOUT_PHOTOS = 0.15
SHARE_WITHOUT_DETAILS = 0.15
SHARE_FAR_AWAY = 0.3


def plan_examples(places: Places, categories: int, rng: np.random.Generator) -> list[ExampleSet]:
    """Two sets: among labelled places, and in a whole area that has no labels."""
    count = min(len(places), MAX_PLACES, MAX_CELLS // categories)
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
        examples(by_area, SHARE_FAR_AWAY, split_into_areas(places.points, AREAS)),
    ]


def out_of_fold(
    predict: Callable[[Ints, int, Ints], Floats],
    example_sets: list[ExampleSet],
    labels: Ints,
    folds: int,
    seed: int,
    shape: tuple[int, ...],
    doing: str,
    in_parallel: bool = False,
) -> list[Floats]:
    """For each set, [examples, *shape] from models that never saw the example's label.

    `predict(train, number, validation)` learns from some training places, and answers for some of
    the examples in set `number`. The folds are random, or the set's areas. Where only some places
    are examples, fewer folds of the same size hold them all.
    """
    rows, dealt = example_sets[0].rows, np.full(len(labels), -1)
    needed = math.ceil(folds * len(rows) / len(labels))
    dealt[rows] = deal_folds(labels[rows], needed, np.random.default_rng(seed))
    outputs = [np.empty((len(examples.rows), *shape), np.float32) for examples in example_sets]
    parts = [dealt if examples.areas is None else examples.areas for examples in example_sets]
    jobs = [
        (n, fold) for n, own in enumerate(parts) for fold in np.unique(own[example_sets[n].rows])
    ]

    def run(job: tuple[int, int]) -> None:
        number, fold = job
        validation = np.flatnonzero(parts[number][example_sets[number].rows] == fold)
        outputs[number][validation] = predict(
            np.flatnonzero(parts[number] != fold), number, validation
        )

    for _ in track((in_threads if in_parallel else map)(run, jobs), doing, len(jobs)):
        pass
    return outputs
