"""The fusion of `fast` and `best`, whose views have already voted for categories."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from placekind.places.views.base import Evidence, ViewEncoder, VoteEncoder
from placekind.tables.labels import levels


class ShortlistFusion(nn.Module):
    """M3PA's wide and deep fusion, then a closer look at the few categories still in the running.

    The closer look is one small network that all categories share. What it learns from the common
    ones, such as when a namesake next door outweighs the name, so carries over to the rare ones.
    """

    HIDDEN, CLOSE_HIDDEN, SHORTLIST, DROPOUT = 96, 48, 8, 0.3
    # Of more categories, each has too few rehearsed places to learn weights of its own from.
    MOST_WITH_OWN_WEIGHTS = 600

    def __init__(self, encoders: Sequence[ViewEncoder], names: list[str]) -> None:
        super().__init__()
        categories = len(names)
        trust = torch.tensor([weight for encoder in encoders for weight in encoder.trust])
        self.trust = nn.Parameter(trust)
        self.trust_by_category = nn.Parameter(torch.zeros(len(trust), categories))
        self.broad_votes = [encoder.broad_votes for encoder in encoders]
        facts = sum(encoder.width for encoder in encoders)
        has_own_weights = categories <= self.MOST_WITH_OWN_WEIGHTS
        self.deep = nn.Sequential()
        if has_own_weights:
            self.deep += nn.Sequential(
                nn.Linear(facts + sum(self.broad_votes) * categories, self.HIDDEN),
                nn.SiLU(),
                nn.Dropout(self.DROPOUT),
                nn.Linear(self.HIDDEN, categories),
            )
        self.close_votes = nn.Linear(len(trust) + 1, self.CLOSE_HIDDEN, bias=False)
        self.close_facts = nn.Linear(facts, self.CLOSE_HIDDEN)
        self.close_category = nn.Embedding(categories, self.CLOSE_HIDDEN)
        self.close_logit = nn.Linear(self.CLOSE_HIDDEN, 1, bias=False)
        nn.init.normal_(self.close_category.weight, std=0.1 * has_own_weights)
        for parameter in self.deep[-1:].parameters():  # Start from the trusted votes alone.
            nn.init.zeros_(parameter)
        self.trust_by_category.requires_grad_(has_own_weights)
        self.close_category.requires_grad_(has_own_weights)

    def forward(self, evidence: Sequence[Evidence]) -> Tensor:
        facts = torch.cat([view.facts for view in evidence], 1)
        broad = (v.votes[:, :n].flatten(1) for v, n in zip(evidence, self.broad_votes, strict=True))
        if self.deep:
            logits: Tensor = self.deep(torch.cat([facts, *broad], 1))
        else:
            logits = facts.new_zeros(len(facts), self.close_category.num_embeddings)
        votes = (vote for view in evidence for vote in view.votes.unbind(1))
        for vote, trust in zip(votes, self.trust[:, None] + self.trust_by_category, strict=True):
            logits.addcmul_(vote, trust)

        length = min(self.SHORTLIST, logits.shape[1])
        standing, shortlist = logits.detach().log_softmax(1).topk(length, sorted=False)
        their_votes = [
            v.votes.gather(2, shortlist[:, None].expand(-1, v.votes.shape[1], -1)) for v in evidence
        ]
        close = self.close_votes(torch.cat([*their_votes, standing[:, None] / 3], 1).mT)
        close = close + self.close_facts(facts)[:, None] + self.close_category(shortlist)
        return logits.scatter_add(1, shortlist, self.close_logit(silu(close))[..., 0])


class FamilyFusion(ShortlistFusion):
    """Where labels have levels, each view also votes for a category's parent as a whole.

    A view that cannot tell one kind of restaurant from another may be sure that it is one.
    """

    def __init__(self, encoders: Sequence[ViewEncoder], names: list[str]) -> None:
        parents = [levels(name)[:-1] or [name, ""] for name in names]
        is_family = torch.tensor([[own == other for other in parents] for own in parents])
        has_families = bool(is_family.sum() > len(names))
        voters = [at for at, encoder in enumerate(encoders) if has_families and encoder.trust[0]]
        super().__init__([*encoders, VoteEncoder(len(voters), trust=0.2)], names)
        self.voters, self.families = voters, nn.Buffer(is_family.float(), persistent=False)

    def forward(self, evidence: Sequence[Evidence]) -> Tensor:
        firsts = torch.stack([view.votes[:, 0] for view in evidence], 1)[:, self.voters]
        votes = ((3 * firsts).softmax(2) @ self.families).clamp(min=1e-3).log() / 3 + 2
        return super().forward([*evidence, Evidence(votes.amax(2) - 1, votes)])
