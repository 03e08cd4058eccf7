"""The neighbour view: geo attention over the nearest labelled places, and their names.

As in M3PA, a neighbour's label counts by a learned function of its distance. Here the likeness of
its name counts too, which finds the stop across the road or another gate of the same park.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from placekind.arrays import Array, Arrays, Floats, Ints
from placekind.encoders.ngrams import SIGNATURE_WORDS, signatures
from placekind.parallel import compiled
from placekind.places.data import Places
from placekind.places.views.base import Evidence, ViewEncoder
from placekind.places.views.nearby import Near, NearbyView

# Where each attention head starts: its reach in metres, and the likeness of names that it wants.
HEADS = ((80, -1.0), (400, -1.0), (3000, 0.5), (15, -1.0), (3000, -1.0), (100, 0.5))
SUMMARISED_RANKS = (0, 1, 3, 7, 31)


class NeighbourView(NearbyView):
    is_quick = True

    def encoder(self) -> ViewEncoder:
        return GeoAttention(self.categories)

    def restore(self, arrays: Arrays) -> None:
        if arrays["signatures"].shape != (len(arrays["points"]), SIGNATURE_WORDS):
            raise ValueError("the neighbours are inconsistent")
        super().restore(arrays)

    def _learn(self, places: Places, labels: Ints) -> Arrays:
        return {"signatures": signatures(places.characters)}

    def _describe(self, places: Places, near: Near) -> Arrays:
        similarity = _similarity(
            signatures(places.characters), self._known["signatures"], near.rows
        )
        return {
            "labels": near.labels,
            "metres": near.metres,
            "similarity": similarity,
            "present": near.is_usual,
        }


@compiled
def _count_bits(word: np.uint64) -> int:
    count = 0
    while word:  # The compiler knows this loop, and makes one instruction of it.
        word &= word - np.uint64(1)
        count += 1
    return count


@compiled
def _similarity(own: Array, known: Array, rows: Ints) -> Floats:
    """The cosine between each place's signature and each of its neighbours'."""
    similarity = np.zeros(rows.shape, np.float32)
    for place in range(len(rows)):
        for rank, row in enumerate(rows[place]):
            if row < 0:
                break
            shared = mine = theirs = 0
            for word in range(SIGNATURE_WORDS):
                shared += _count_bits(own[place, word] & known[row, word])
                mine += _count_bits(own[place, word])
                theirs += _count_bits(known[row, word])
            if shared:
                similarity[place, rank] = shared / np.sqrt(np.float32(mine * theirs))
    return similarity


class GeoAttention(ViewEncoder):
    """Each head sums the neighbours' labels, weighted by nearness and by likeness of name.

    The weights are not normalised as the paper's are, so that many close neighbours say more than
    one far one, and none say nothing.
    """

    def __init__(self, categories: int) -> None:
        super().__init__()
        self.categories = categories
        self.width, self.broad_scores = len(HEADS) + len(SUMMARISED_RANKS) + 1, 3
        self.initial_weights = [0.0] * len(HEADS)
        reach, wanted = torch.tensor(HEADS).T
        self.log_reach = nn.Parameter(reach.log())
        self.wanted_likeness = nn.Parameter(wanted.clone())
        self.log_sharpness = nn.Parameter(torch.where(wanted > 0, 8.0, 4.0).log())

    def forward(self, features: Mapping[str, Tensor]) -> Evidence:
        labels, metres, similarity = (
            features[k][:, None] for k in ("labels", "metres", "similarity")
        )
        # Past e^-20 a weight is nothing, and processors are slow on still smaller numbers.
        nearness = (metres * -torch.exp(-self.log_reach)[:, None]).clamp(min=-20).exp()
        liking = (similarity - self.wanted_likeness[:, None]) * self.log_sharpness.exp()[:, None]
        weights = nearness * liking.sigmoid() * (2.0 * (labels >= 0))  # [places, heads, neighbours]
        scores = weights.new_full((len(weights), len(HEADS), self.categories), 2.0)
        scores.scatter_add_(2, labels.clamp(min=0).expand_as(weights), weights)
        scores = scores.reciprocal().mul(-6).add_(3)  # Levels off like a logarithm, and costs less.
        ranks = [min(rank, metres.shape[2] - 1) for rank in SUMMARISED_RANKS]
        summary = [
            weights.sum(2).log1p(),
            metres[:, 0, ranks].log1p() / 2 - 2,
            2 * similarity.amax(2),
        ]
        return Evidence(torch.cat(summary, 1), scores)
