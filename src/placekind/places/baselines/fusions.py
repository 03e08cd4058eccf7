"""The baselines' fusions, which take the place of M3PA's."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from placekind.places.m3pa.fusions import WIDTH, Concatenation, Projections, two_layers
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
    """A reconstruction of EHC (Liu et al., 2020): a classifier for each level, and a flat one."""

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


class GatedCrossAttention(nn.Module):
    """MM-Gated-XAtt (Sánchez Villegas and Aletras, 2021), over tokens and regions.

    A gate weighs text against photo. Each then attends to the other's parts.
    """

    def __init__(self, encoders: Sequence[ViewEncoder], categories: list[str]) -> None:
        super().__init__()
        self.project = Projections(encoders)
        self.gate = nn.Linear(sum(encoder.width for encoder in encoders), WIDTH)
        self.queries = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in encoders)
        self.deep = two_layers(3 * WIDTH, len(categories))

    def forward(self, evidence: Sequence[Evidence]) -> Tensor:
        text, photo = evidence
        gate = self.gate(torch.cat([text.features, photo.features], 1)).sigmoid()
        tokens = gate[:, None] * self.project[0](text.parts).tanh()
        regions = (1 - gate[:, None]) * self.project[1](photo.parts).tanh()
        whole_text, whole_photo = self.project(evidence).tanh().unbind(1)
        is_token, is_region = text.parts.any(2), photo.parts.any(2)
        joined = [
            torch.lerp(whole_photo, whole_text, gate),
            _attend(self.queries[0](tokens), is_token, regions, is_region),
            _attend(self.queries[1](regions), is_region, tokens, is_token),
        ]
        logits: Tensor = self.deep(torch.cat(joined, 1))
        return logits


def _attend(queries: Tensor, asks: Tensor, parts: Tensor, is_real: Tensor) -> Tensor:
    """The mean, over the real queries, of what each finds among the real parts."""
    parts = parts * is_real[..., None]
    found = scaled_dot_product_attention(queries, parts, parts, -1e4 * ~is_real[:, None])
    return (found * asks[..., None]).sum(1) / asks.sum(1, keepdim=True).clamp(min=1)
