"""The fusion of `fast` and `best`, whose views have already scored the categories."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from placekind.places.views.base import Evidence, ScoreEncoder, ViewEncoder
from placekind.tables.labels import levels


class ShortlistFusion(nn.Module):
    """M3PA's wide and deep fusion, then a closer look at the few categories still in the running.

    The closer look is one small network that all categories share. What it learns from the common
    ones, such as when a namesake next door outweighs the name, so carries over to the rare ones.
    """

    DROPOUT = 0.3

    def __init__(
        self,
        encoders: Sequence[ViewEncoder],
        names: list[str],
        *,
        hidden: int = 96,
        rerank_hidden: int = 48,
        shortlist: int = 8,
        max_with_own_weights: int = 600,
    ) -> None:
        """Past `max_with_own_weights` categories, each has too few examples to learn its own."""
        super().__init__()
        self.shortlist = shortlist
        categories = len(names)
        initial_weights = torch.tensor(
            [weight for encoder in encoders for weight in encoder.initial_weights]
        )
        self.weights = nn.Parameter(initial_weights)
        self.category_weights = nn.Parameter(torch.zeros(len(initial_weights), categories))
        self.broad_scores = [encoder.broad_scores for encoder in encoders]
        features = sum(encoder.width for encoder in encoders)
        has_own_weights = categories <= max_with_own_weights
        self.deep = nn.Sequential()
        if has_own_weights:
            self.deep += nn.Sequential(
                nn.Linear(features + sum(self.broad_scores) * categories, hidden),
                nn.SiLU(),
                nn.Dropout(self.DROPOUT),
                nn.Linear(hidden, categories),
            )
        self.rerank_scores = nn.Linear(len(initial_weights) + 1, rerank_hidden, bias=False)
        self.rerank_features = nn.Linear(features, rerank_hidden)
        self.rerank_category = nn.Embedding(categories, rerank_hidden)
        self.rerank_logit = nn.Linear(rerank_hidden, 1, bias=False)
        nn.init.normal_(self.rerank_category.weight, std=0.1 * has_own_weights)
        for parameter in self.deep[-1:].parameters():  # Start from the weighted scores alone.
            nn.init.zeros_(parameter)
        self.category_weights.requires_grad_(has_own_weights)
        self.rerank_category.requires_grad_(has_own_weights)

    def forward(self, evidence: Sequence[Evidence]) -> Tensor:
        features = torch.cat([view.features for view in evidence], 1)
        broad = (
            v.scores[:, :n].flatten(1) for v, n in zip(evidence, self.broad_scores, strict=True)
        )
        if self.deep:
            logits: Tensor = self.deep(torch.cat([features, *broad], 1))
        else:
            logits = features.new_zeros(len(features), self.rerank_category.num_embeddings)
        scores = (score for view in evidence for score in view.scores.unbind(1))
        for score, weight in zip(
            scores, self.weights[:, None] + self.category_weights, strict=True
        ):
            logits.addcmul_(score, weight)

        length = min(self.shortlist, logits.shape[1])
        standing, shortlist = logits.detach().log_softmax(1).topk(length, sorted=False)
        their_scores = [
            v.scores.gather(2, shortlist[:, None].expand(-1, v.scores.shape[1], -1))
            for v in evidence
        ]
        reranked = self.rerank_scores(torch.cat([*their_scores, standing[:, None] / 3], 1).mT)
        reranked = (
            reranked + self.rerank_features(features)[:, None] + self.rerank_category(shortlist)
        )
        return logits.scatter_add(1, shortlist, self.rerank_logit(silu(reranked))[..., 0])


class FamilyFusion(ShortlistFusion):
    """Where labels have levels, each view also scores a category's parent as a whole.

    A view that cannot tell one kind of restaurant from another may be sure that it is one.
    """

    def __init__(self, encoders: Sequence[ViewEncoder], names: list[str], **settings: int) -> None:
        parents = [levels(name)[:-1] or [name, ""] for name in names]
        is_family = torch.tensor([[own == other for other in parents] for own in parents])
        has_families = bool(is_family.sum() > len(names))
        scorers = [
            at for at, encoder in enumerate(encoders) if has_families and encoder.initial_weights[0]
        ]
        super().__init__([*encoders, ScoreEncoder([0.2] * len(scorers))], names, **settings)
        self.scorers, self.families = scorers, nn.Buffer(is_family.float(), persistent=False)

    def forward(self, evidence: Sequence[Evidence]) -> Tensor:
        firsts = torch.stack([view.scores[:, 0] for view in evidence], 1)[:, self.scorers]
        scores = ((3 * firsts).softmax(2) @ self.families).clamp(min=1e-3).log() / 3 + 2
        return super().forward([*evidence, Evidence(scores.amax(2) - 1, scores)])
