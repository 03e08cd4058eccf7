"""A reconstruction of EHC (Liu et al., 2020): classifiers down the hierarchy, and a flat one."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from placekind.places.m3pa.fusions import WIDTH, Concatenation, two_layers
from placekind.places.views import Evidence, ViewEncoder
from placekind.tables.labels import levels


class _Level(nn.Module):
    """Chooses among the branches at one depth, given their parent."""

    def __init__(self, inputs: int, paths: list[list[str]], depth: int) -> None:
        super().__init__()
        _, firsts, branches = np.unique(_prefixes(paths, depth + 1), True, True)
        parents = _prefixes(paths, depth)[firsts]
        self.branches = nn.Buffer(torch.from_numpy(branches), persistent=False)  # By category.
        siblings = torch.from_numpy(parents[:, None] == parents).float()
        self.siblings = nn.Buffer(siblings, persistent=False)
        self.choose = two_layers(inputs, len(firsts))

    def forward(self, joined: Tensor) -> Tensor:
        """For each category, the log-probability of its branch."""
        scores: Tensor = self.choose(joined).log_softmax(1).clamp(min=-60)
        return (scores - (scores.exp() @ self.siblings).log())[:, self.branches]


class HierarchyEnsemble(Concatenation):
    def __init__(self, encoders: Sequence[ViewEncoder], categories: list[str]) -> None:
        super().__init__(encoders, categories)
        paths = [levels(category) for category in categories]
        depths = range(max(map(len, paths)))
        self.levels = nn.ModuleList(_Level(len(encoders) * WIDTH, paths, d) for d in depths)

    def forward(self, evidence: Sequence[Evidence]) -> Tensor:
        joined = self.project(evidence).flatten(1)
        downwards = torch.stack([level(joined) for level in self.levels]).sum(0)
        return torch.logaddexp(downwards, self.deep(joined).log_softmax(1)) - math.log(2)


def _prefixes(paths: list[list[str]], length: int) -> np.ndarray:
    return np.array([";".join(path[:length]) for path in paths])
