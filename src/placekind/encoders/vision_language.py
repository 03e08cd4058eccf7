"""SigLIP 2 (Tschannen et al., 2025), and other CLIP-style models.

Both encoders give unit vectors in the model's joint space: first one for the whole text or photo,
then one for each token or region.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, normalize

from placekind.arrays import Array, Bools, Floats, unit
from placekind.encoders.checkpoint import Checkpoint
from placekind.encoders.pretrained import Encoder, PhotoEncoder
from placekind.errors import PlacekindError

DEFAULT_BACKBONE = "google/siglip2-base-patch16-224"
FILES = ("preprocessor_config.json", "tokenizer_config.json")

# Regions form a GRID x GRID square. With SigLIP's own 14 x 14, 10,000 photos would take 3 GB.
GRID = 7
MAX_WINDOWS, MAX_TOKENS = 32, 64


def condense(vectors: Floats, most: int) -> Floats:
    """At most `most` rows, by averaging runs of neighbouring ones."""
    if len(vectors) <= most:
        return vectors
    return np.stack([run.mean(axis=0) for run in np.array_split(vectors, most)])


def _load_model(checkpoint: Checkpoint) -> Any:
    model = checkpoint.load("AutoModel", dtype=torch.float32, use_safetensors=True)
    if model.config.model_type not in ("siglip", "clip"):
        raise PlacekindError(
            f"{checkpoint.name} is a {model.config.model_type} model. The backbone must be of type "
            f"siglip or clip, as {DEFAULT_BACKBONE} is."
        )
    return model


class _TextTower(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.tower = model.text_model
        self.is_siglip = model.config.model_type == "siglip"
        self.project = nn.Identity() if self.is_siglip else model.text_projection

    def forward(self, ids: Tensor) -> Tensor:
        # Neither kind needs a mask: SigLIP was trained to read its padding, and CLIP is causal.
        output = self.tower(input_ids=ids)
        tokens = output.last_hidden_state
        tokens = self.tower.head(tokens) if self.is_siglip else tokens
        vectors = torch.cat([output.pooler_output[:, None], tokens], 1)
        return normalize(self.project(vectors), dim=2)


class _PhotoTower(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.tower = model.vision_model
        self.is_siglip = model.config.model_type == "siglip"
        self.project = nn.Identity() if self.is_siglip else model.visual_projection
        self.side = self.tower.config.image_size // self.tower.config.patch_size
        self.width = self.tower.config.hidden_size

    def forward(self, pixels: Tensor) -> Tensor:
        output = self.tower(pixel_values=pixels)
        patches = output.last_hidden_state
        if not self.is_siglip:
            patches = self.tower.post_layernorm(patches[:, 1:])
        square = patches.transpose(1, 2).reshape(-1, self.width, self.side, self.side)
        regions = adaptive_avg_pool2d(square, GRID).flatten(2).transpose(1, 2)
        if self.is_siglip:
            regions = self._pool_each_alone(regions)
        vectors = torch.cat([output.pooler_output[:, None], regions], 1)
        return normalize(self.project(vectors), dim=2)

    def _pool_each_alone(self, regions: Tensor) -> Tensor:
        """What SigLIP's pooling head would give if it attended to nothing but one region."""
        head, values = self.tower.head, slice(2 * self.width, None)
        weight, bias = head.attention.in_proj_weight[values], head.attention.in_proj_bias[values]
        attended = head.attention.out_proj(nn.functional.linear(regions, weight, bias))
        pooled: Tensor = attended + head.mlp(head.layernorm(attended))
        return pooled


class JointPhotoEncoder(PhotoEncoder):
    recipe = "joint photo 1"
    _processor: Any = None

    def network(self) -> nn.Module:
        return _PhotoTower(_load_model(self.checkpoint))

    def visible_part(self, photo: Image.Image) -> Image.Image:
        """The part of the photo that the regions cover: CLIP crops it, and SigLIP does not."""
        self._load_preprocessor()
        if not getattr(self._processor, "do_center_crop", False):
            return photo
        side = min(photo.size)
        left, top = (photo.width - side) // 2, (photo.height - side) // 2
        return photo.crop((left, top, left + side, top + side))

    def _load_preprocessor(self) -> None:
        self._processor = self._processor or self.checkpoint.load("AutoImageProcessor")

    def _pixels(self, photo: Image.Image) -> Array:
        return np.asarray(self._processor(images=photo, return_tensors="np")["pixel_values"][0])


class JointTextEncoder(Encoder[str]):
    """A text too long for the model is read in windows of equal length."""

    recipe = "joint text 1"
    _tokenizer: Any = None

    def network(self) -> nn.Module:
        return _TextTower(_load_model(self.checkpoint))

    def vectors(self, texts: Iterable[str]) -> Iterator[Array]:
        """`encode`, which for texts cannot fail."""
        return map(np.asarray, self.encode(texts))

    def _token_ids(self, text: str) -> list[int]:
        # A post that says "<pad>" means those five characters.
        ids: list[int] = self._tokenizer.encode(
            text, add_special_tokens=False, split_special_tokens=True
        )
        return ids[: MAX_WINDOWS * self._room]

    def _load_preprocessor(self) -> None:
        if self._tokenizer is None:
            tokenizer = self.checkpoint.load("AutoTokenizer")
            config = self.checkpoint.load("AutoConfig")
            *self._opening, self._closing = tokenizer.encode("")
            self._length = config.text_config.max_position_embeddings
            self._room = self._length - len(self._opening) - 1
            self._tokenizer = tokenizer

    def _content(self, item: str) -> str:
        return item.lower()

    def _inputs(self, content: str) -> Array:
        ids = np.array(self._token_ids(content), np.int64)
        windows = np.array_split(ids, max(1, math.ceil(len(ids) / self._room)))
        rows = np.full((len(windows), self._length), self._tokenizer.pad_token_id, np.int64)
        for row, window in zip(rows, windows, strict=True):
            marked = [*self._opening, *window, self._closing]
            row[: len(marked)] = marked
        return rows

    def _features(self, inputs: Array, outputs: Array) -> Array:
        whole = outputs[:, 0].mean(axis=0)
        markers = [*self._opening, self._closing, self._tokenizer.pad_token_id]
        is_text: Bools = ~np.isin(inputs, markers)
        tokens = condense(outputs[:, 1:][is_text], MAX_TOKENS)
        return np.vstack([unit(whole), tokens])
