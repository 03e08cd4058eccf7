"""CoVLA's Contextual Alignment Module (CAM), and the contrastive loss that pretrains it."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from placekind.posts.data import masked_mean

# Random tag codes have cosines of about ±0.06 with each other. Well above that, they are related.
RELATED = 0.3
# How much a fully related post counts as a match, beside the post's own photo.
SOFT_POSITIVE = 0.5


def similarity(tokens: Tensor, regions: Tensor) -> Tensor:
    """Eq. 2: the cosine of each token with each region, [posts, tokens, regions]."""
    lengths: Tensor = regions.norm(dim=-1).clamp(min=1e-6)
    return normalize(tokens, dim=-1) @ regions.mT / lengths[..., None, :]


class ContextualAlignment(nn.Module):
    """Cosines lie within ±1, so their softmax is almost flat unless a temperature sharpens it.

    With `sharpness` 1 and `learned` false, this is the paper's module to the letter.
    """

    def __init__(self, width: int, hidden: int, sharpness: float, learned: bool = True) -> None:
        super().__init__()
        self.log_sharpness = nn.Parameter(torch.tensor(math.log(sharpness)), requires_grad=learned)
        self.feed_forward = nn.Linear(2 * width, hidden)

    def attention(self, cosines: Tensor, region_mask: Tensor) -> Tensor:
        """Eq. 3."""
        logits = cosines * self.log_sharpness.exp()
        return logits.masked_fill(~region_mask[..., None, :], -1e4).softmax(-1)

    def align(self, tokens: Tensor, regions: Tensor, region_mask: Tensor) -> Tensor:
        """Eq. 4: what each token sees in the photo."""
        return self.attention(similarity(tokens, regions), region_mask) @ regions

    def context(self, tokens: Tensor, aligned: Tensor) -> Tensor:
        """Eq. 5."""
        return torch.relu(self.feed_forward(torch.cat([tokens, aligned], -1)))

    def match(self, tokens: Tensor, mask: Tensor, regions: Tensor, region_mask: Tensor) -> Tensor:
        """Say how like its attended regions each text is, for each photo: [texts, photos]."""
        cosines = similarity(tokens.flatten(0, 1), regions.flatten(0, 1))
        cosines = cosines.view(*mask.shape, *region_mask.shape).transpose(1, 2)
        attended = (self.attention(cosines, region_mask) * cosines).sum(-1)
        return masked_mean(attended.mT, mask)


def contrastive_loss(logits: Tensor, tags: Tensor) -> Tensor:
    """Each text must pick out its photo, and each photo its text. Related posts count in part."""
    related = tags @ tags.T
    targets = (SOFT_POSITIVE * related * (related > RELATED)).fill_diagonal_(1)
    targets = targets / targets.sum(1, keepdim=True)
    return (cross_entropy(logits, targets) + cross_entropy(logits.T, targets)) / 2
