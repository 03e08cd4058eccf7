"""MM-Gated-XAtt (Sánchez Villegas and Aletras, 2021), over tokens and regions."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from placekind.places.m3pa.fusions import WIDTH, Projections, two_layers
from placekind.places.views import Evidence, ViewEncoder


class GatedCrossAttention(nn.Module):
    """A gate weighs text against photo. Each then attends to the other's parts."""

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
