"""SigLIP 2 (Tschannen et al., 2025), and other CLIP-style models.

Both encoders give unit vectors in the model's joint space: first one for the whole text or photo,
then one for each token or region.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, linear, normalize

from placekind.arrays import Array, Floats, unit
from placekind.encoders.pretrained import Encoder, PhotoEncoder

DEFAULT_BACKBONE = "google/siglip2-base-patch16-224"
FILES = ("preprocessor_config.json", "tokenizer_config.json")

# Regions form a GRID x GRID square. With SigLIP's own 14 x 14, 10,000 photos would take 3 GB.
GRID = 7
MAX_WINDOWS, MAX_TOKENS = 32, 64


def condense(vectors: Floats, most: int) -> Floats:
    """Give at most `most` rows, by averaging runs of neighbouring ones."""
    if len(vectors) <= most:
        return vectors
    return np.stack([run.mean(axis=0) for run in np.array_split(vectors, most)])


class _Tower(Encoder):
    other_tower: str  # It is dropped, so that it is neither converted nor sent to a GPU.

    def load(self) -> Any:
        model = self.checkpoint.model(
            lambda model: model.config.model_type in ("siglip", "clip"),
            f"of type siglip or clip, as {DEFAULT_BACKBONE} is",
        )
        delattr(model, self.other_tower)
        return model


class JointPhotoEncoder(_Tower, PhotoEncoder):
    recipe, other_tower = "joint photo 1", "text_model"

    def forward(self, model: Any, inputs: Tensor) -> Tensor:
        tower = model.vision_model
        output = tower(pixel_values=inputs)
        whole, patches = output.pooler_output[:, None], output.last_hidden_state
        if model.config.model_type == "clip":
            regions = _regions(tower.post_layernorm(patches[:, 1:]), tower.config)
            return normalize(model.visual_projection(torch.cat([whole, regions], 1)), dim=2)
        # A region is what SigLIP's pooling head would give if it attended to nothing else.
        head, values = tower.head, slice(2 * tower.config.hidden_size, None)
        weight, bias = head.attention.in_proj_weight[values], head.attention.in_proj_bias[values]
        attended = head.attention.out_proj(linear(_regions(patches, tower.config), weight, bias))
        regions = attended + head.mlp(head.layernorm(attended))
        return normalize(torch.cat([whole, regions], 1), dim=2)

    def visible_part(self, photo: Image.Image) -> Image.Image:
        """Give the part of the photo that the regions cover: CLIP crops it, and SigLIP does not."""
        is_cropped = getattr(self.preprocessor, "do_center_crop", False)
        return ImageOps.fit(photo, (min(photo.size), min(photo.size))) if is_cropped else photo

    @cached_property
    def preprocessor(self) -> Any:
        return self.checkpoint.load("AutoImageProcessor")

    def _pixels(self, photo: Image.Image) -> Array:
        return np.asarray(self.preprocessor(images=photo, return_tensors="np")["pixel_values"][0])


def _regions(patches: Tensor, config: Any) -> Tensor:
    side = config.image_size // config.patch_size
    square = patches.transpose(1, 2).reshape(-1, config.hidden_size, side, side)
    return adaptive_avg_pool2d(square, GRID).flatten(2).transpose(1, 2)


class JointTextEncoder(_Tower):
    """A text too long for the model is read in windows of equal length."""

    recipe, other_tower = "joint text 1", "vision_model"

    def forward(self, model: Any, inputs: Tensor) -> Tensor:
        # Neither kind needs a mask: SigLIP was trained to read its padding, and CLIP is causal.
        output = model.text_model(input_ids=inputs)
        whole, tokens = output.pooler_output[:, None], output.last_hidden_state
        if model.config.model_type == "clip":
            return normalize(model.text_projection(torch.cat([whole, tokens], 1)), dim=2)
        return normalize(torch.cat([whole, model.text_model.head(tokens)], 1), dim=2)

    @cached_property
    def _empty_window(self) -> list[int]:
        """The marks that open and close a text, and then padding to the model's length."""
        length = self.checkpoint.load("AutoConfig").text_config.max_position_embeddings
        marks = self.preprocessor.encode("")
        return [*marks, *[self.preprocessor.pad_token_id] * (length - len(marks))]

    def _content(self, item: str) -> str:
        return item.lower()

    def _inputs(self, content: str) -> Array:
        tokenizer, empty = self.preprocessor, self._empty_window
        *opening, _ = marks = tokenizer.encode("")
        room = len(empty) - len(marks)
        ids = tokenizer.encode(content, add_special_tokens=False)[: MAX_WINDOWS * room]
        windows = np.array_split(np.array(ids, np.int64), max(1, math.ceil(len(ids) / room)))
        return np.array([np.insert(empty, len(opening), w)[: len(empty)] for w in windows])

    def _features(self, inputs: Array, outputs: Array) -> Array:
        tokens = outputs[:, 1:][~np.isin(inputs, self._empty_window)]
        return np.vstack([unit(outputs[:, 0].mean(axis=0)), condense(tokens, MAX_TOKENS)])
