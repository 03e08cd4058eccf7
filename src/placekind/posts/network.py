"""What the networks for posts read, and what each must provide."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from placekind.arrays import Array

REGION = 2  # Its row in `JointSpace.centre`.


class JointSpace(NamedTuple):
    names: Tensor  # [categories, width]: the categories' names in the joint space.
    centre: Tensor  # [3, width]: the mean text, photo and region, where they are in that space.
    photo_width: int


class Modality(NamedTuple):
    """The texts or the photos of a batch. Whatever is absent or padding is zero."""

    whole: Tensor  # [posts, width]
    parts: Tensor  # [posts, parts, width]: tokens or regions.
    mask: Tensor  # [posts, parts]: true for real parts.
    present: Tensor  # [posts]

    @classmethod
    def of(cls, items: Sequence[Array | None] | Array, width: int, device: torch.device) -> Self:
        lengths = np.array([0 if item is None else len(item) for item in items], np.int64)
        padded = np.zeros((len(items), lengths.max(initial=2), width), np.float16)
        for row, item in zip(padded, items, strict=True):
            if item is not None:
                row[: len(item)] = item
        vectors = torch.from_numpy(padded).to(device).float()
        real = torch.from_numpy(np.arange(padded.shape[1]) < lengths[:, None]).to(device)
        return cls(vectors[:, 0], vectors[:, 1:], real[:, 1:], real[:, 0])

    def around_whole(self, centre: Tensor | None = None) -> Tensor:
        """Move the parts from `centre`, or else from their mean, to the embedding of the whole.

        That embedding is what the backbone was trained for, so an untrained CoVLA, with even
        attention and even gates, gives about h_pretrained.
        """
        if centre is None:
            return self.parts + (self.whole - masked_mean(self.parts, self.mask))[:, None]
        return self.parts + (self.whole - centre * self.present[:, None])[:, None]


class Batch(NamedTuple):
    text: Modality
    photo: Modality
    tags: Tensor  # [posts, TAG_WIDTH]

    @property
    def pretrained(self) -> Tensor:
        """The paper's h_pretrained: the mean of the backbone's text and photo embeddings."""
        return (self.text.whole + self.photo.whole) / self.modalities

    @property
    def modalities(self) -> Tensor:
        """How many of the two each post has, as [posts, 1]. It is a divisor, and so never 0."""
        return (self.text.present.float() + self.photo.present).clamp(min=1)[:, None]


class PostNetwork(nn.Module, ABC):
    @abstractmethod
    def forward(self, batch: Batch) -> Tensor:
        """Give the logits, [posts, categories]."""

    def loss(self, batch: Batch, labels: Tensor) -> Tensor:
        return cross_entropy(self(batch), labels)

    def pretraining_loss(self, batch: Batch) -> Tensor:
        """Give a loss on posts with both text and photo, if the method has a first stage."""
        raise NotImplementedError(f"{type(self).__name__} has no first stage")


def masked_mean(rows: Tensor, mask: Tensor) -> Tensor:
    """Average [posts, rows, width] over the rows where `mask` is true."""
    weights = mask / mask.sum(1, keepdim=True).clamp(min=1)
    return (weights[:, None] @ rows)[:, 0]


def similarity(tokens: Tensor, regions: Tensor) -> Tensor:
    """Eq. 2: the cosine of each token with each region, [posts, tokens, regions]."""
    lengths: Tensor = regions.norm(dim=-1).clamp(min=1e-6)
    return normalize(tokens, dim=-1) @ regions.mT / lengths[..., None, :]
