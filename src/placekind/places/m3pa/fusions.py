"""M3PA's three fusions (section 3.4). Each view is first projected to one width."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from placekind.places.views import Evidence, ViewEncoder

WIDTH, DROPOUT = 256, 0.3


def two_layers(inputs: int, outputs: int) -> nn.Module:
    """Eq. 9."""
    return nn.Sequential(
        nn.Linear(inputs, WIDTH), nn.ReLU(), nn.Dropout(DROPOUT), nn.Linear(WIDTH, outputs)
    )


class Projections(nn.ModuleList):
    def __init__(self, encoders: Sequence[ViewEncoder]) -> None:
        super().__init__(nn.Linear(encoder.width, WIDTH) for encoder in encoders)

    def forward(self, evidence: Sequence[Evidence]) -> Tensor:
        """Project the views, as [places, views, WIDTH]."""
        return torch.stack([layer(v.features) for layer, v in zip(self, evidence, strict=True)], 1)


class Concatenation(nn.Module):
    def __init__(self, encoders: Sequence[ViewEncoder], categories: list[str]) -> None:
        super().__init__()
        self.project = Projections(encoders)
        self.deep = two_layers(len(encoders) * WIDTH, len(categories))

    def forward(self, evidence: Sequence[Evidence]) -> Tensor:
        logits: Tensor = self.deep(self.project(evidence).flatten(1))
        return logits


class WideAndDeep(Concatenation):
    def __init__(self, encoders: Sequence[ViewEncoder], categories: list[str]) -> None:
        super().__init__(encoders, categories)
        self.wide = nn.Linear(len(encoders) * WIDTH, len(categories))

    def forward(self, evidence: Sequence[Evidence]) -> Tensor:
        joined = self.project(evidence).flatten(1)
        logits: Tensor = self.wide(joined) + self.deep(joined)
        return logits


class Attention(nn.Module):
    """A softmax over the views says how much each counts, for each place."""

    def __init__(self, encoders: Sequence[ViewEncoder], categories: list[str]) -> None:
        super().__init__()
        self.project = Projections(encoders)
        self.score = nn.Sequential(nn.Linear(WIDTH, 64), nn.Tanh(), nn.Linear(64, 1, bias=False))
        self.deep = two_layers(WIDTH, len(categories))

    def forward(self, evidence: Sequence[Evidence]) -> Tensor:
        views = self.project(evidence)
        logits: Tensor = self.deep((self.score(views).softmax(1) * views).sum(1))
        return logits
