"""The network of `fast` and `best` in format 1, which reads every score of every category."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from placekind.arrays import Arrays, Floats, under
from placekind.kernels.ranking import highest
from placekind.learning.shortlist import AllCategories
from placekind.learning.softmax import log_softmax, sigmoid, softmax
from placekind.legacy.scorers import dense_layer, retired
from placekind.places.context import RunContext
from placekind.places.examples import Learned
from placekind.places.scorers.base import Scores
from placekind.places.specification import WORLD, PlaceSpec
from placekind.tables.labels import levels

SHORTLIST = 8
SUMMARISED_RANKS = np.array([0, 1, 3, 7, 31])
# How many of a scorer's first scores are read across categories: banks stand near shops.
BROAD_SCORES = {"name": 2, "neighbours": 3}


class Evidence(NamedTuple):
    scores: Floats  # [places, scores, categories]
    features: Floats  # [places, width]: of each place as a whole.


class ShortlistFusion:
    """M3PA's wide and deep fusion, and then a closer look at the best few categories."""

    fit = retired

    def __init__(self, spec: PlaceSpec, context: RunContext, **sizes: int) -> None:
        self.scorers = {name: part.build(context) for name, part in spec.scorers.items()}
        self._categories, self._member_count = context.categories, spec.members

    def arrays(self) -> Arrays:
        return self._saved

    def restore(self, arrays: Arrays) -> None:
        self._saved = arrays

    def candidates(self, scores: Mapping[str, Any]) -> AllCategories:
        return AllCategories()

    def predict(self, scores: Mapping[str, Scores], candidates: AllCategories) -> Learned:
        learned = {name: scores[name] for name in self.scorers if name != WORLD}
        present = np.column_stack([found.present for found in learned.values()])
        every = np.tile(np.arange(len(self._categories), dtype=np.int32), (len(present), 1))
        evidence = {
            name: _evidence(name, found.of_candidates(every).swapaxes(0, 1), found)
            for name, found in learned.items()
            if name != "neighbours"
        }
        logits = []
        for number in range(self._member_count):
            member = under(str(number), self._saved)
            if attention := under("encoders.neighbours", member):
                evidence["neighbours"] = _attend(attention, learned["neighbours"], every.shape[1])
            in_order = {name: evidence[name] for name in learned}
            logits.append(self._logits(under("fusion", member), in_order))
        return Learned(np.mean(logits, axis=0, dtype=np.float32), candidates, present)

    def _logits(self, layers: Arrays, evidence: dict[str, Evidence]) -> Floats:
        scores = np.hstack([part.scores for part in evidence.values()])
        features = np.hstack([part.features for part in evidence.values()])
        weights = layers["weights"][:, None] + layers["category_weights"]
        logits: Floats = np.einsum("psc,sc->pc", scores, weights)
        if "deep.0.weight" in layers:  # A very long list has no deep part.
            broad = [
                score
                for name, part in evidence.items()
                for score in part.scores.swapaxes(0, 1)[: BROAD_SCORES.get(name, 0)]
            ]
            hidden = dense_layer(layers, "deep.0", np.hstack([features, *broad]))
            logits += dense_layer(layers, "deep.3", _silu(hidden))
        places, shortlist = np.arange(len(logits))[:, None], highest(logits, SHORTLIST)
        first_stage = log_softmax(logits)[places, shortlist, None] / 3
        inputs = np.concatenate([scores[places, :, shortlist], first_stage], axis=2)
        hidden = dense_layer(layers, "rerank_scores", inputs)
        hidden += dense_layer(layers, "rerank_features", features)[:, None]
        hidden += layers["rerank_category.weight"][shortlist]
        logits[places, shortlist] += dense_layer(layers, "rerank_logit", _silu(hidden))[..., 0]
        return logits


class FamilyFusion(ShortlistFusion):
    """Where labels have levels, each scorer also scores a category's parent as a whole."""

    def _logits(self, layers: Arrays, evidence: dict[str, Evidence]) -> Floats:
        parents = np.array([str(levels(name)[:-1] or [name, ""]) for name in self._categories])
        if len(set(parents)) < len(parents):
            firsts = [part.scores[:, 0] for name, part in evidence.items() if name != "neighbours"]
            shares = np.stack([softmax(3 * first) for first in firsts], axis=1)
            scores = np.log((shares @ (parents[:, None] == parents)).clip(min=1e-3)) / 3 + 2
            evidence = evidence | {"families": Evidence(scores, scores.max(axis=2) - 1)}
        return super()._logits(layers, evidence)


def _evidence(name: str, scores: Floats, found: Scores) -> Evidence:
    """Say how sure each score is. A name also has its shape, and how doubtful its SVM is."""
    best = scores.max(axis=2)
    if name != "name":
        return Evidence(scores, best - 1)
    doubt = -log_softmax(2.5 * scores[:, 0]).max(axis=1, keepdims=True)
    return Evidence(scores, np.hstack([*found.features, best - 1, doubt]))


def _attend(heads: Arrays, found: Scores, categories: int) -> Evidence:
    """Each head sums the neighbours' labels, weighted by nearness and by likeness of name."""
    labels, metres, similarity = found.features  # Each is [places, neighbours].
    reach, sharpness = (np.exp(heads[name])[:, None] for name in ("log_reach", "log_sharpness"))
    # Past e^-20 a weight is nothing, and processors are slow on still smaller numbers.
    nearness = np.exp(-(metres[:, None] / reach).clip(max=20))
    likeness = sigmoid((similarity[:, None] - heads["wanted_likeness"][:, None]) * sharpness)
    weights = 2 * nearness * likeness * (labels[:, None] >= 0)  # [places, heads, neighbours]
    sums = np.zeros((len(labels), len(reach), categories), np.float32)
    for label, weight in zip(labels.T.astype(int), weights.T, strict=True):
        sums[np.arange(len(labels)), :, label] += weight.T
    distances = np.log1p(metres[:, SUMMARISED_RANKS.clip(max=metres.shape[1] - 1)]) / 2 - 2
    summary = np.log1p(weights.sum(axis=2)), distances, 2 * similarity.max(axis=1)
    return Evidence(3 - 6 / (2 + sums), np.column_stack(summary))


def _silu(values: Floats) -> Floats:
    return np.asarray(values * sigmoid(values))
