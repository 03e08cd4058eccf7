"""CoVLA's Cross-modal Fusion Module (CMF)."""

import torch
from torch import Tensor, nn


class CrossModalFusion(nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        # The rows are the paper's W_T and W_V. At zero, text and photo count alike.
        self.gates = nn.Parameter(torch.zeros(2, hidden))

    def weights(self, context: Tensor) -> Tensor:
        """Eq. 6: how much the text and the photo count at each token, [posts, tokens, 2]."""
        return torch.sigmoid(context @ self.gates.T)

    def forward(self, tokens: Tensor, aligned: Tensor, context: Tensor, mask: Tensor) -> Tensor:
        """Eq. 7, averaged over the real tokens: [posts, width]."""
        weights = self.weights(context) * (mask / mask.sum(1, keepdim=True))[..., None]
        return (weights[..., :1].mT @ tokens + weights[..., 1:].mT @ aligned)[:, 0]
