"""The fusion for places: what the network learned from labels, blended with the world model."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import polars as pl

from placekind.arrays import Array, Arrays, Bools, Floats, Ints, prefixed
from placekind.encoders.phrases import phrase_hashes
from placekind.estimator.pipeline import Fused
from placekind.estimator.predictions import NO_COLUMNS, Gap
from placekind.geo.points import is_located
from placekind.knowledge.prior import PriorScores
from placekind.learning.calibration import Signals, clipped_logit
from placekind.learning.linear import blend, with_odds
from placekind.learning.probabilities import Probabilities
from placekind.learning.shortlist import AllCategories, Candidates
from placekind.learning.softmax import row_sum, softmax
from placekind.places.data import Places
from placekind.places.examples import HeldOutPlaces, Learned
from placekind.places.look import Look
from placekind.places.photos import StreetPhotos
from placekind.places.specification import WORLD

# How a place's name stands to the labelled ones. Labels from a list of chains say much about a
# known name, and nothing about a new one.
NEW_NAME, KNOWN_NAME, NO_NAME = FAMILIES = range(3)
# A place's situation is its family, and whether it is far from every labelled place.
FAR, SITUATIONS = len(FAMILIES), 2 * len(FAMILIES)
CELL_METRES = 50_000
NOWHERE = -1


class Network(Protocol):
    """What a method learns from labels: the `Ranker` of `fast`, or a paper's `ViewNetwork`."""

    scorers: dict[str, Any]

    def fit(self, places: Places, labels: Ints, examples: Ints, is_checked: Bools) -> HeldOutPlaces:
        """Train the scorers on all the places, and the network on those that are `examples`.

        Only a place that `is_checked` is held out. A label that is just a prediction, accepted
        unseen, would vouch for the model.
        """

    def candidates(self, scores: Mapping[str, Any]) -> Candidates: ...

    def predict(self, scores: Mapping[str, Any], candidates: Any) -> Learned: ...

    def arrays(self) -> Arrays: ...

    def restore(self, arrays: Arrays) -> None: ...


class Familiarity(NamedTuple):
    """What the labelled places were like. Held-out places speak only for places like them."""

    names: Array  # The labelled names' sorted hashes.
    cells: Ints  # Sorted cubes in space, around the labelled places.

    @classmethod
    def of(cls, labelled: Places, has_unlocated: bool) -> Self:
        """A place with no position is far away, unless the training table had such places."""
        located = labelled.points[is_located(labelled.points)]
        points = located[np.unique(_cells(located), return_index=True)[1]] // CELL_METRES
        steps = np.array([*product((-1, 0, 1), repeat=3)])
        around = _cells((points[:, None] + steps + 0.5).reshape(-1, 3) * CELL_METRES)
        cells = np.unique(np.append(around, NOWHERE) if has_unlocated else around)
        return cls(np.unique(phrase_hashes(labelled.characters)), cells)

    def situations(self, places: Places) -> Ints:
        is_far = ~_among(_cells(places.points), self.cells) & (self.cells != NOWHERE).any()
        is_known = _among(phrase_hashes(places.characters), self.names)
        return np.asarray(families(places, is_known) + FAR * is_far)


class Blend(NamedTuple):
    """Weighs the world model's logits, if there are any, against the network's."""

    weights: Floats  # [situations, 1 or 2]
    unlabelled_odds: Floats  # By category: see `learning.linear.unlabelled_odds`.
    min_learned: Floats  # Labels rule no category out below this probability.

    def inputs(self, prior: PriorScores | None, learned: Learned) -> Floats:
        """Stack the shortlist logits that are blended, as [places, 1 or 2, slots]."""
        if prior is None:
            return learned.logits[:, None]
        floored = np.log(softmax(learned.logits) + self.min_learned)
        return np.stack([np.log(learned.candidates.restrict(prior.posterior)), floored], axis=1)

    def probabilities(
        self, prior: PriorScores | None, learned: Learned, situations: Ints
    ) -> Probabilities:
        """A category with no label keeps the square of its prior, however sure the network is."""
        inputs = self.inputs(prior, learned)
        blended = softmax(blend(inputs, self.weights[situations]))
        if prior is not None and self.unlabelled_odds.any():
            odds = learned.candidates.gather(self.unlabelled_odds)
            kept = with_odds(np.exp(inputs[:, 0]), odds) ** 2
            blended = kept + (1 - row_sum(kept)).clip(min=0) * blended + 1e-9
        return learned.candidates.expand(blended)


@dataclass(frozen=True)
class PlaceFusion:
    """Without a `network`, which takes labels, the world model's answer stands as it is."""

    network: Network | None = None
    blend: Blend | None = None
    familiarity: Familiarity | None = None
    far_odds: float = 1.0  # Of being off the list, for a place that is far from all labels.
    photos: StreetPhotos | None = None
    look: Look | None = None

    def candidates(self, scores: Mapping[str, Any]) -> Candidates:
        return self.network.candidates(scores) if self.network else AllCategories()

    def fuse(self, places: Places, scores: Mapping[str, Any], candidates: Candidates) -> Fused:
        prior = scores[WORLD].prior if WORLD in scores else None
        if prior and self.look:
            prior = self.look.added_to(prior, places)
        situations: Ints = np.zeros(len(places), np.int64)
        if self.familiarity:
            situations = self.familiarity.situations(places)
        if self.network and self.blend:
            learned = self.network.predict(scores, candidates)
            probabilities = self.blend.probabilities(prior, learned, situations)
            groups = learned.groups(situations)
        else:
            assert prior
            probabilities, groups = prior.posterior, situations
        is_far, has_position = situations >= FAR, is_located(places.points)
        gaps = {
            Gap.NO_NAME: ~places.has_name,
            Gap.NO_POSITION: ~has_position,
            Gap.FAR: is_far & has_position,
        }
        details = NO_COLUMNS
        if self.photos is not None:
            counts = self.photos.counts(places.points)
            details = pl.DataFrame({"photos_used": counts})
            gaps |= {Gap.PHOTO: counts > 0, Gap.NO_PHOTO: counts == 0}
        odds = np.where(is_far, self.far_odds, prior.odds) if prior else 1.0
        found = signals(probabilities, situations, groups, prior, odds)
        return Fused(probabilities, found, gaps, details)

    def arrays(self) -> Arrays:
        return {
            **prefixed("network", self.network.arrays() if self.network else {}),
            **prefixed("blend", self.blend._asdict() if self.blend else {}),
            **prefixed("familiarity", self.familiarity._asdict() if self.familiarity else {}),
            **(self.look.arrays() if self.look else {}),
        }


def signals(
    probabilities: Probabilities,
    situations: Ints,
    groups: Ints,
    prior: PriorScores | None,
    odds: Floats | float,
) -> Signals:
    """Tell the calibrator whether each place is on the list, and whether the world model agrees."""
    if prior is None:
        return Signals.of(groups)
    on_list = prior.on_list(best := probabilities.best, odds)
    by_prior = clipped_logit(on_list * prior.probabilities.of(best[:, None].copy())[:, 0])
    by_all = clipped_logit(on_list * probabilities.top[0][:, 0])
    is_told = prior.is_example | (situations % FAR == KNOWN_NAME)  # The user said what the name is.
    return Signals(groups, on_list, by_prior - by_all, ~is_told)


def families(places: Places, is_known: Bools) -> Ints:
    return np.where(places.has_name, np.where(is_known, KNOWN_NAME, NEW_NAME), NO_NAME)


def _cells(points: Floats) -> Ints:
    numbers = (np.floor(points / CELL_METRES) + 500) @ [1, 1e3, 1e6]
    return np.asarray(np.fmax(numbers, NOWHERE), np.int64)


def _among(values: Array, ordered: Array) -> Bools:
    if not len(ordered):
        return np.zeros(len(values), bool)
    return np.asarray(ordered.take(np.searchsorted(ordered, values), mode="clip") == values)
