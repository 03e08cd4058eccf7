"""The fusions of `fast` and `best` in format 1."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from placekind.legacy.views import ScoreEncoder
from placekind.places.views import Evidence
from placekind.tables.labels import levels


class ShortlistFusion(nn.Module):
    """M3PA's wide and deep fusion, then a closer look at the best few categories."""

    def __init__(
        self,
        encoders: Sequence[ScoreEncoder],
        names: list[str],
        *,
        hidden: int = 96,
        rerank_hidden: int = 48,
        shortlist: int = 8,
        max_with_own_weights: int = 600,
    ) -> None:
        super().__init__()
        self.shortlist, categories = shortlist, len(names)
        scores = sum(encoder.scores for encoder in encoders)
        self.weights = nn.Parameter(torch.zeros(scores))
        self.category_weights = nn.Parameter(torch.zeros(scores, categories))
        self.broad_scores = [encoder.broad_scores for encoder in encoders]
        features = sum(encoder.width for encoder in encoders)
        self.deep = nn.Sequential()
        if categories <= max_with_own_weights:
            self.deep += nn.Sequential(
                nn.Linear(features + sum(self.broad_scores) * categories, hidden),
                nn.SiLU(),
                nn.Identity(),
                nn.Linear(hidden, categories),
            )
        self.rerank_scores = nn.Linear(scores + 1, rerank_hidden, bias=False)
        self.rerank_features = nn.Linear(features, rerank_hidden)
        self.rerank_category = nn.Embedding(categories, rerank_hidden)
        self.rerank_logit = nn.Linear(rerank_hidden, 1, bias=False)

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

    def __init__(self, encoders: Sequence[ScoreEncoder], names: list[str], **settings: int) -> None:
        parents = [levels(name)[:-1] or [name, ""] for name in names]
        is_family = torch.tensor([[one == other for other in parents] for one in parents])
        has_families = bool(is_family.sum() > len(names))
        scorers = [at for at, encoder in enumerate(encoders) if has_families and encoder.votes]
        super().__init__([*encoders, ScoreEncoder(len(scorers))], names, **settings)
        self.scorers, self.families = scorers, nn.Buffer(is_family.float(), persistent=False)

    def forward(self, evidence: Sequence[Evidence]) -> Tensor:
        firsts = torch.stack([view.scores[:, 0] for view in evidence], 1)[:, self.scorers]
        scores = ((3 * firsts).softmax(2) @ self.families).clamp(min=1e-3).log() / 3 + 2
        return super().forward([*evidence, Evidence(scores.amax(2) - 1, scores)])


PARTS = [ShortlistFusion, FamilyFusion]
