"""The ImageNet networks of the papers."""

from functools import partial
from typing import Any

import numpy as np
import safetensors.torch
import torch
from PIL import Image, ImageOps
from torch import Tensor, nn

from placekind.arrays import Array
from placekind.encoders.pretrained import OneOutput, PhotoEncoder
from placekind.errors import PlacekindError

RESNET18, VGG16 = "microsoft/resnet-18", "timm/vgg16.tv_in1k"

SIDE, CROP_SHARE = 224, 0.875
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class _ImageNetEncoder(PhotoEncoder):
    def _pixels(self, photo: Image.Image) -> Array:
        middle = ImageOps.fit(photo, (SIDE, SIDE), bleed=(1 - CROP_SHARE) / 2)
        return _normalised(middle)


def _normalised(photo: Image.Image) -> Array:
    return np.transpose((np.asarray(photo) / 255 - MEAN) / DEVIATION, (2, 0, 1))


class ResNetEncoder(_ImageNetEncoder):
    """He et al., 2016."""

    recipe = "resnet 1"
    width = 512

    def network(self) -> nn.Module:
        resnet = self.checkpoint.load("AutoModel", use_safetensors=True)
        return OneOutput(resnet, lambda output: output.pooler_output.flatten(1)[:, None])


class ResNetTrunkEncoder(_ImageNetEncoder):
    """A ResNet up to its last stage, which holds three quarters of ResNet-18's weights.

    A photo's map of features is cached, so that fine-tuning pays only for that stage.
    """

    recipe = "resnet trunk 1"

    def network(self) -> nn.Module:
        resnet = self._resnet()
        return nn.Sequential(resnet.embedder, *resnet.encoder.stages[:-1])

    def last_stage(self) -> tuple[nn.Module, int]:
        """A new copy, and the width of its features."""
        resnet = self._resnet()
        return resnet.encoder.stages[-1], resnet.config.hidden_sizes[-1]

    def _resnet(self) -> Any:
        resnet = self.checkpoint.load("AutoModel", dtype=torch.float32, use_safetensors=True)
        if resnet.config.model_type != "resnet":
            raise PlacekindError(
                f"{self.checkpoint.name} is a {resnet.config.model_type} model. This method's "
                f"--photo-backbone must be a ResNet, as {RESNET18} is."
            )
        return resnet

    def _pixels(self, photo: Image.Image) -> Array:
        # Street photos are wide, and the shop front may be at the edge: squeeze, do not crop.
        return _normalised(photo.resize((SIDE, SIDE)))


class VggEncoder(_ImageNetEncoder):
    """Simonyan and Zisserman, 2015, up to its second fully connected layer.

    Built here from timm's weights, since timm itself would bring in torchvision.
    """

    recipe = "vgg 1"
    width = 4096

    def network(self) -> nn.Module:
        weights = safetensors.torch.load_file(self.checkpoint.folder / "model.safetensors")
        # Layers are numbered in order, and a convolution has its ReLU: a gap is a pooling layer.
        layers: list[nn.Module] = []
        while f"features.{len(layers)}.weight" in weights:
            layers += [_layer(weights, f"features.{len(layers)}", is_linear=False), nn.ReLU()]
            if f"features.{len(layers)}.weight" not in weights:
                layers.append(nn.MaxPool2d(2))
        layers.append(nn.Flatten())
        for name in ("pre_logits.fc1", "pre_logits.fc2"):
            layers += [_layer(weights, name, is_linear=True), nn.ReLU()]
        return nn.Sequential(*layers, nn.Unflatten(1, (1, -1)))


def _layer(weights: dict[str, Tensor], name: str, is_linear: bool) -> nn.Module:
    """Make a convolution, or else a linear layer, whose weights timm stores as a convolution's."""
    weight = weights[f"{name}.weight"].flatten(1) if is_linear else weights[f"{name}.weight"]
    outputs, inputs, *_ = weight.shape
    kind = nn.Linear if is_linear else partial(nn.Conv2d, kernel_size=3, padding=1)
    layer: nn.Module = kind(inputs, outputs, device="meta")
    layer.load_state_dict({"weight": weight, "bias": weights[f"{name}.bias"]}, assign=True)
    return layer
