"""The views of `fast` and `best` in format 1. A network reads their scores for every category."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from placekind.arrays import Arrays, under
from placekind.encoders.ngrams import MAX_NAME_LENGTH
from placekind.legacy.scorers import DistrictScorer, MeaningScorer, retired
from placekind.places.context import RunContext
from placekind.places.data import Places
from placekind.places.scorers.base import Scorer
from placekind.places.scorers.name import NameScorer
from placekind.places.scorers.neighbours import NeighbourScorer
from placekind.places.scorers.street import JointStreetScorer, QuickStreetScorer
from placekind.places.views import Evidence, View, ViewEncoder

HEADS, SUMMARISED_RANKS = 6, (0, 1, 3, 7, 31)


class RetiredView(View):
    fit = retired

    def arrays(self) -> Arrays:
        return self._saved

    def restore(self, arrays: Arrays) -> None:
        self._saved = arrays


class ScorerView(RetiredView):
    built: ClassVar[type[Scorer]]

    def __init__(self, context: RunContext, **settings: Any) -> None:
        super().__init__(context)
        self.scorer = self.built(context, **settings)

    def features(self, places: Places) -> Arrays:
        scores = self.scorer.score(places)
        every = np.tile(np.arange(self.categories, dtype=np.int32), (len(places), 1))
        features = {f"features_{at}": values for at, values in enumerate(scores.features)}
        return {
            "scores": scores.of_candidates(every).swapaxes(0, 1),
            "present": scores.present,
        } | features

    def encoder(self) -> ViewEncoder:
        return ScoreEncoder(self.scorer.score_count)

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays)
        model = under("0", arrays)
        self.scorer.restore(arrays | model | {f"model.{name}": a for name, a in model.items()})


class NameView(ScorerView):
    built, is_quick = NameScorer, True

    def features(self, places: Places) -> Arrays:
        capitals = places.names.str.head(MAX_NAME_LENGTH).str.count_matches(r"\p{Lu}").to_numpy()
        return super().features(places) | {"capitals": np.log1p(capitals, dtype=np.float32) - 0.5}

    def encoder(self) -> ViewEncoder:
        return NameEncoder(self.scorer.score_count)


class NeighbourView(ScorerView):
    built, is_quick = NeighbourScorer, True
    scorer: NeighbourScorer

    def features(self, places: Places) -> Arrays:
        near, similarity = self.scorer.look_around(places)
        found = {"labels": near.labels.astype(int), "metres": near.metres, "similarity": similarity}
        return found | {"present": near.is_usual}

    def encoder(self) -> ViewEncoder:
        return GeoAttention(self.categories)


class MeaningView(ScorerView):
    built = MeaningScorer


class DistrictView(ScorerView):
    built = DistrictScorer


class QuickStreetView(ScorerView):
    built, uses_photos = QuickStreetScorer, True


class JointStreetView(ScorerView):
    built, uses_photos = JointStreetScorer, True


class ScoreEncoder(ViewEncoder):
    """Passes on a view's "scores", and says how sure each is."""

    # How many of the first scores are read across categories: banks stand near shops.
    broad_scores = 0
    votes = True  # Whether its first score also speaks for a category's parent.

    def __init__(self, scores: int) -> None:
        super().__init__()
        self.width = self.scores = scores

    def forward(self, features: Mapping[str, Tensor]) -> Evidence:
        return Evidence(features["scores"].amax(2) - 1, features["scores"])


class NameEncoder(ScoreEncoder):
    broad_scores = 2

    def __init__(self, scores: int) -> None:
        super().__init__(scores)
        self.width = scores + 6

    def forward(self, features: Mapping[str, Tensor]) -> Evidence:
        scores, shape = features["scores"], (features["features_0"], features["capitals"][:, None])
        best = scores.amax(2)
        doubt = (2.5 * (scores[:, 0] - best[:, :1])).logsumexp(1, keepdim=True)
        return Evidence(torch.cat([*shape, best - 1, doubt], 1), scores)


class GeoAttention(ScoreEncoder):
    """Each head sums the neighbours' labels, weighted by nearness and by likeness of name."""

    broad_scores, votes = 3, False

    def __init__(self, categories: int) -> None:
        super().__init__(HEADS)
        self.categories, self.width = categories, HEADS + len(SUMMARISED_RANKS) + 1
        self.log_reach, self.wanted_likeness, self.log_sharpness = (
            nn.Parameter(torch.zeros(HEADS)) for _ in range(3)
        )

    def forward(self, features: Mapping[str, Tensor]) -> Evidence:
        labels, metres, similarity = (
            features[k][:, None] for k in ("labels", "metres", "similarity")
        )
        # Past e^-20 a weight is nothing, and processors are slow on still smaller numbers.
        nearness = (metres * -torch.exp(-self.log_reach)[:, None]).clamp(min=-20).exp()
        liking = (similarity - self.wanted_likeness[:, None]) * self.log_sharpness.exp()[:, None]
        weights = nearness * liking.sigmoid() * (2.0 * (labels >= 0))  # [places, heads, neighbours]
        scores = weights.new_full((len(weights), HEADS, self.categories), 2.0)
        scores.scatter_add_(2, labels.clamp(min=0).expand_as(weights), weights)
        scores = scores.reciprocal().mul(-6).add_(3)  # Levels off like a logarithm, and costs less.
        ranks = [min(rank, metres.shape[2] - 1) for rank in SUMMARISED_RANKS]
        summary = [
            weights.sum(2).log1p(),
            metres[:, 0, ranks].log1p() / 2 - 2,
            2 * similarity.amax(2),
        ]
        return Evidence(torch.cat(summary, 1), scores)


PARTS = ScorerView.__subclasses__()
