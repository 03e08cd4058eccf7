"""What a scorer or a view is told about the run that it is part of."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from placekind.arrays import Floats
from placekind.encoders.cache import Cache
from placekind.encoders.checkpoint import TEXT_BACKBONE, Checkpoint, lasting_name
from placekind.extras import require
from placekind.fitted import Fitted
from placekind.knowledge.prior import Prior
from placekind.places.photos import StreetPhotos

if TYPE_CHECKING:
    import torch

    from placekind.encoders.bert import BertEncoder
    from placekind.encoders.imagenet import ResNetTrunkEncoder
    from placekind.encoders.vision_language import JointPhotoEncoder, JointTextEncoder


class Backbones:
    """The pretrained models. Each is imported on first use, as PyTorch is: `fast` needs none."""

    def __init__(self, text: str | Path | None, photo: str | Path | None, device: str):
        self.text_name = lasting_name(text or TEXT_BACKBONE)
        self.photo_name = lasting_name(photo) if photo else None
        self._device = device

    @cached_property
    def device(self) -> "torch.device":
        from placekind.learning.device import pick_device

        return pick_device(self._device)

    @cached_property
    def cache(self) -> Cache:
        require("pretrained")
        return Cache()

    @cached_property
    def text_checkpoint(self) -> Checkpoint:
        return Checkpoint(self.text_name, self.cache, ["tokenizer_config.json"])

    @cached_property
    def bert(self) -> "BertEncoder":
        checkpoint = self.text_checkpoint
        from placekind.encoders.bert import BertEncoder

        return BertEncoder(checkpoint, self.cache, self.device)

    @cached_property
    def resnet(self) -> "ResNetTrunkEncoder":
        cache = self.cache
        from placekind.encoders.imagenet import RESNET18, ResNetTrunkEncoder

        checkpoint = Checkpoint(self.photo_name or RESNET18, cache, option="--photo-backbone")
        return ResNetTrunkEncoder(checkpoint, cache, self.device)

    @cached_property
    def joint_photos(self) -> "JointPhotoEncoder":
        cache = self.cache
        from placekind.encoders.vision_language import DEFAULT_BACKBONE, FILES, JointPhotoEncoder

        checkpoint = Checkpoint(
            self.photo_name or DEFAULT_BACKBONE, cache, FILES, "--photo-backbone"
        )
        return JointPhotoEncoder(checkpoint, cache, self.device)

    @cached_property
    def joint_texts(self) -> "JointTextEncoder":
        checkpoint = self.joint_photos.checkpoint
        from placekind.encoders.vision_language import JointTextEncoder

        return JointTextEncoder(checkpoint, self.cache, self.device)


@dataclass(frozen=True)
class RunContext:
    categories: list[str]
    fitted: Fitted  # The model's own copy.
    seed: int
    backbones: Backbones
    photos: StreetPhotos  # Those of this run, which may be others than the model learned from.
    pretrain_epochs: float
    prior: Prior | None = None  # While a model that has the world model is trained.
    usual_look: Floats | None = None  # What the photos of the training table have in common.

    @property
    def device(self) -> "torch.device":
        return self.backbones.device
