"""The frozen pretrained models, and what they make of posts and of category names."""

from collections.abc import Iterable, Iterator
from itertools import compress, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import torch

from placekind.arrays import Array, Floats, unit
from placekind.encoders.cache import Cache
from placekind.encoders.checkpoint import Checkpoint
from placekind.encoders.photos import PhotoError
from placekind.encoders.pretrained import PhotoEncoder
from placekind.encoders.vision_language import (
    FILES,
    GRID,
    JointPhotoEncoder,
    JointTextEncoder,
    condense,
)
from placekind.posts.categories import TEMPLATES, meanings
from placekind.posts.data import EncodedPost
from placekind.posts.methods import PostSpec
from placekind.progress import track
from placekind.tables.archives.members import is_file

MAX_REGIONS = 2 * GRID**2


class Names(NamedTuple):
    """What the categories' names mean, as unit vectors in the joint space."""

    vectors: Floats  # [meanings, width]
    shares: Floats  # [meanings, categories]: each category's meanings weigh 1 together.

    def logits(self, embeddings: Floats, scale: float) -> Floats:
        """A category is likely if any one of its meanings is: a home is a kitchen or a bedroom."""
        scores = (scale * embeddings @ self.vectors.T).astype(np.float64)  # Room for e^100.
        logits: Floats = np.log(np.exp(scores) @ self.shares)
        return logits

    def means(self) -> Floats:
        return unit(self.shares.T @ self.vectors)


class Backbone:
    def __init__(self, name: str | Path, device: torch.device, spec: PostSpec) -> None:
        cache, self._reads_all_texts = Cache(), not spec.knowledge
        self.checkpoint = Checkpoint(name, cache, FILES)
        self.texts = JointTextEncoder(self.checkpoint, cache, device)
        self.photos: PhotoEncoder = JointPhotoEncoder(self.checkpoint, cache, device)
        if spec.photo_encoder and spec.photo_backbone:
            checkpoint = Checkpoint(spec.photo_backbone, cache)
            self.photos = spec.photo_encoder.build(checkpoint, cache, device)

    def posts(self, rows: pl.DataFrame) -> Iterator[EncodedPost]:
        """Encode rows from `read_posts`, in order. A post with only tags has them as its text."""
        texts, albums = wording(rows).to_list(), rows["image"].to_list()
        is_paired = [self._reads_all_texts or any(map(is_on_disk, album)) for album in albums]
        wanted = [bool(text and paired) for text, paired in zip(texts, is_paired, strict=True)]
        encoded_texts = self.texts.encode(compress(texts, wanted))
        encoded_photos = self.photos.encode(path for album in albums for path in album)
        for text, album, is_read in track(
            zip(texts, albums, wanted, strict=True), "Encoding posts", len(rows)
        ):
            results = dict(zip(album, islice(encoded_photos, len(album)), strict=True))
            photos = [result for result in results.values() if not isinstance(result, PhotoError)]
            yield EncodedPost(
                next(encoded_texts) if is_read else None,
                _as_one(photos) if photos else None,
                tuple(
                    f"{_short(str(p))}: {r}"
                    for p, r in results.items()
                    if isinstance(r, PhotoError)
                ),
                bool(text),
            )

    def phrases(self, texts: Iterable[str]) -> Floats:
        return np.array([vectors[0] for vectors in self.texts.encode(texts)], np.float32)

    def names(self, categories: list[str]) -> Names:
        each = [meanings(category) for category in categories]
        prompts = [t.format(meaning) for words in each for meaning in words for t in TEMPLATES]
        vectors = self.phrases(track(prompts, "Encoding categories", len(prompts)))
        counts = np.array([len(words) for words in each])
        shares = np.repeat(np.diag(1 / counts).astype(np.float32), counts, axis=0)
        return Names(unit(vectors.reshape(len(shares), len(TEMPLATES), -1).mean(axis=1)), shares)


def is_on_disk(photo: str | bytes) -> bool:
    return isinstance(photo, bytes) or is_file(Path(photo))


def wording(rows: pl.DataFrame) -> pl.Series:
    others = rows["tags"].list.join(" ")
    if "photo_description" in rows.columns:
        others = rows["photo_description"].fill_null(others)
    return rows["text"].zip_with(rows["text"] != "", others)


def _as_one(photos: list[Array]) -> Array:
    """Several photos count as one, which has the regions of all."""
    if len(photos) == 1:
        return photos[0]
    whole = np.array([photo[0] for photo in photos], np.float32).mean(axis=0)
    regions = condense(np.concatenate([photo[1:] for photo in photos]), MAX_REGIONS)
    return np.vstack([unit(whole), regions]).astype(np.float16)


def _short(path: str) -> str:
    """Outputs get shared, and the folders above a photo say who and where the user is."""
    name = Path(path).name if Path(path).is_absolute() else path
    return "photo " + name[:200]
