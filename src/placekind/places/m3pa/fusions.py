"""M3PA's three fusions (section 3.4). Each view is first projected to one width."""

import torch
from torch import Tensor, nn

WIDTH, DROPOUT = 256, 0.3


def two_layers(inputs: int, outputs: int) -> nn.Module:
    """Make the two-layer MLP of Eq. 2 and Eq. 9."""
    return nn.Sequential(
        nn.Linear(inputs, WIDTH), nn.ReLU(), nn.Dropout(DROPOUT), nn.Linear(WIDTH, outputs)
    )


class Projections(nn.ModuleList):
    def __init__(self, widths: list[int]) -> None:
        super().__init__(nn.Linear(width, WIDTH) for width in widths)

    def forward(self, views: list[Tensor]) -> Tensor:
        """Project the views, as [places, views, WIDTH]."""
        return torch.stack([layer(view) for layer, view in zip(self, views, strict=True)], 1)


class Concatenation(nn.Module):
    def __init__(self, widths: list[int], categories: list[str]) -> None:
        super().__init__()
        self.project = Projections(widths)
        self.deep = two_layers(len(widths) * WIDTH, len(categories))

    def forward(self, views: list[Tensor]) -> Tensor:
        logits: Tensor = self.deep(self.project(views).flatten(1))
        return logits


class WideAndDeep(Concatenation):
    def __init__(self, widths: list[int], categories: list[str]) -> None:
        super().__init__(widths, categories)
        self.wide = nn.Linear(len(widths) * WIDTH, len(categories))

    def forward(self, views: list[Tensor]) -> Tensor:
        joined = self.project(views).flatten(1)
        logits: Tensor = self.wide(joined) + self.deep(joined)
        return logits


class Attention(nn.Module):
    """A softmax over the views says how much each counts, for each place."""

    def __init__(self, widths: list[int], categories: list[str]) -> None:
        super().__init__()
        self.project = Projections(widths)
        self.score = nn.Sequential(nn.Linear(WIDTH, 64), nn.Tanh(), nn.Linear(64, 1, bias=False))
        self.deep = two_layers(WIDTH, len(categories))

    def forward(self, views: list[Tensor]) -> Tensor:
        projected = self.project(views)
        logits: Tensor = self.deep((self.score(projected).softmax(1) * projected).sum(1))
        return logits
