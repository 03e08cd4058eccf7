"""What a network must provide to be a method for posts."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from placekind.posts.data import Batch

REGION = 2  # Its row in `JointSpace.centre`.


class JointSpace(NamedTuple):
    names: Tensor  # [categories, width]: the categories' names in the joint space.
    centre: Tensor  # [3, width]: the mean text, photo and region, where they are in that space.
    photo_width: int


class PostNetwork(nn.Module, ABC):
    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @abstractmethod
    def forward(self, batch: Batch) -> Tensor:
        """Logits, [posts, categories]."""

    def loss(self, batch: Batch, labels: Tensor) -> Tensor:
        return cross_entropy(self(batch), labels)

    def pretraining_loss(self, batch: Batch) -> Tensor:
        """A loss on posts with both text and photo, for a method that has a first stage."""
        raise NotImplementedError(f"{type(self).__name__} has no first stage")
