"""The ImageNet networks of the papers: ResNet (He et al., 2016) and VGG (Simonyan et al., 2015)."""

from typing import Any

import numpy as np
import safetensors.torch
from PIL import Image, ImageOps
from torch import Tensor, nn
from torch.nn.functional import conv2d, max_pool2d

from placekind.arrays import Array
from placekind.encoders.pretrained import PhotoEncoder

RESNET18, VGG16 = "microsoft/resnet-18", "timm/vgg16.tv_in1k"

SIDE, CROP_SHARE = 224, 0.875
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class _ImageNetEncoder(PhotoEncoder):
    preprocessor = None

    def _resized(self, photo: Image.Image) -> Image.Image:
        return ImageOps.fit(photo, (SIDE, SIDE), bleed=(1 - CROP_SHARE) / 2)

    def _pixels(self, photo: Image.Image) -> Array:
        return np.transpose((np.asarray(self._resized(photo)) / 255 - MEAN) / DEVIATION, (2, 0, 1))


class ResNetEncoder(_ImageNetEncoder):
    recipe, width = "resnet 1", 512

    def load(self) -> Any:
        return self.checkpoint.model(
            lambda model: model.config.model_type == "resnet", f"a ResNet, as {RESNET18} is"
        )

    def forward(self, model: Any, inputs: Tensor) -> Tensor:
        pooled: Tensor = model(inputs).pooler_output
        return pooled.flatten(1)[:, None]


class ResNetTrunkEncoder(ResNetEncoder):
    """A ResNet up to its last stage, which holds three quarters of ResNet-18's weights.

    A photo's map of features is cached, so that fine-tuning pays only for that stage.
    """

    recipe = "resnet trunk 1"

    def forward(self, model: Any, inputs: Tensor) -> Tensor:
        for stage in (model.embedder, *model.encoder.stages[:-1]):
            inputs = stage(inputs)
        return inputs

    def _resized(self, photo: Image.Image) -> Image.Image:
        # Street photos are wide, and the shop front may be at the edge: squeeze, do not crop.
        return photo.resize((SIDE, SIDE))


class VggEncoder(_ImageNetEncoder):
    """VGG up to its second dense layer, from timm's weights. timm itself needs torchvision."""

    recipe, width = "vgg 1", 4096

    def load(self) -> Any:
        weights = safetensors.torch.load_file(self.checkpoint.folder / "model.safetensors")
        return nn.ParameterDict({name.replace(".", "/"): w for name, w in weights.items()})

    def forward(self, model: Any, inputs: Tensor) -> Tensor:
        def layer(name: str, maps: Tensor, padding: int) -> Tensor:
            return conv2d(maps, model[f"{name}/weight"], model[f"{name}/bias"], 1, padding).relu()

        # Layers are numbered in order, and a convolution has its ReLU: a gap is a pooling layer.
        number = 0
        while f"features/{number}/weight" in model:
            inputs, number = layer(f"features/{number}", inputs, padding=1), number + 2
            if f"features/{number}/weight" not in model:
                inputs, number = max_pool2d(inputs, 2), number + 1
        for name in ("pre_logits/fc1", "pre_logits/fc2"):  # timm stores them as convolutions.
            inputs = layer(name, inputs, padding=0)
        return inputs.flatten(1)[:, None]
