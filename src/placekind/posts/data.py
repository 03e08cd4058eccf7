"""Encoded posts, and batches of them for the networks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from placekind.arrays import Array, Bools, Floats, Ints
from placekind.learning.folds import mask_at_random

# What a post has, or an example shows, as bits.
TEXT, PHOTO = 1, 2
BOTH = TEXT + PHOTO


@dataclass(frozen=True)
class EncodedPost:
    """`text` and `photo` are [1 + parts, width]: the whole, then its tokens or regions."""

    text: Array | None
    photo: Array | None
    problems: tuple[str, ...] = ()  # With photos that could not be used.
    has_text: bool = False  # Also where the backbone has not read it.

    @property
    def shown(self) -> int:
        return TEXT * (self.has_text or self.text is not None) + PHOTO * (self.photo is not None)


@dataclass(frozen=True)
class Modality:
    """One side of a batch. Whatever is absent or padding is zero."""

    whole: Tensor  # [posts, width]
    parts: Tensor  # [posts, parts, width]
    mask: Tensor  # [posts, parts]: true for real parts.
    present: Tensor  # [posts]

    @classmethod
    def of(cls, items: Sequence[Array | None], width: int, device: torch.device) -> Self:
        lengths = np.array([0 if item is None else len(item) for item in items], np.int64)
        padded = np.zeros((len(items), lengths.max(initial=2), width), np.float16)
        for row, item in zip(padded, items, strict=True):
            if item is not None:
                row[: len(item)] = item
        vectors = torch.from_numpy(padded).to(device).float()
        real = torch.from_numpy(np.arange(padded.shape[1]) < lengths[:, None]).to(device)
        return cls(vectors[:, 0], vectors[:, 1:], real[:, 1:], real[:, 0])


@dataclass(frozen=True)
class Batch:
    text: Modality
    photo: Modality
    tags: Tensor  # [posts, TAG_WIDTH]

    @property
    def pretrained(self) -> Tensor:
        """The paper's h_pretrained: the mean of the backbone's text and photo embeddings."""
        return (self.text.whole + self.photo.whole) / self.modalities

    @property
    def modalities(self) -> Tensor:
        """How many sides each post has, as [posts, 1]. It is a divisor, and so never 0."""
        return (self.text.present.float() + self.photo.present).clamp(min=1)[:, None]


@dataclass(frozen=True)
class Examples:
    """Posts, each perhaps shown with only its text or only its photo."""

    posts: Sequence[EncodedPost]
    tags: Floats  # One row for each post.
    widths: tuple[int, int]  # Of the text's vectors and the photo's.
    owners: Ints  # Each example's post.
    shown: Ints  # What each example shows.

    @classmethod
    def of(cls, posts: Sequence[EncodedPost], tags: Floats, widths: tuple[int, int]) -> Self:
        shown = np.array([post.shown for post in posts], np.int64)
        return cls(posts, tags, widths, np.arange(len(posts)), shown)

    def __len__(self) -> int:
        return len(self.owners)

    def __getitem__(self, examples: Ints | Bools | slice) -> Self:
        return replace(self, owners=self.owners[examples], shown=self.shown[examples])

    def wholes(self, side: int) -> Floats:
        """Give the embeddings of the whole texts or photos, for the examples that have one."""
        posts = (self.posts[owner] for owner in self.owners)
        vectors = (post.text if side == TEXT else post.photo for post in posts)
        return np.array([rows[0] for rows in vectors if rows is not None], np.float32)

    def lengths(self) -> Ints:
        """Count the rows in each example's text."""
        texts = (self.posts[owner].text for owner in self.owners)
        return np.array([0 if text is None else len(text) for text in texts], np.int64)

    def centre(self) -> Floats:
        """Give the mean text, photo and region, or zeros for one that is not in the joint space."""
        texts = [post.text[0] for post in self.posts if post.text is not None]
        photos = [p.photo for p in self.posts if p.photo is not None and len(p.photo) > 1]
        regions = [photo[1:].mean(axis=0, dtype=np.float32) for photo in photos]
        kinds = (texts, [photo[0] for photo in photos], regions)
        nothing = [np.zeros(self.widths[0])]
        return np.array(
            [np.mean(vectors or nothing, axis=0, dtype=np.float32) for vectors in kinds]
        )

    def with_halves(self) -> Self:
        """Append each example that shows both sides twice: by text alone, then by photo alone."""
        whole = self.owners[self.shown == BOTH]
        return replace(
            self,
            owners=np.concatenate([self.owners, whole, whole]),
            shown=np.append(self.shown, np.repeat([TEXT, PHOTO], len(whole))),
        )

    def with_dropout(self, share: float) -> Self:
        """Hide the text of a random share, and the photo of another, but never all that one has."""
        rng = np.random.default_rng(int(torch.randint(2**31, ())))
        shown = mask_at_random(self.shown, {TEXT: share, PHOTO: share}, rng)
        return replace(self, shown=np.where(shown > 0, shown, self.shown))

    def batch(self, device: torch.device) -> Batch:
        shown = [(self.posts[at], s) for at, s in zip(self.owners, self.shown, strict=True)]
        texts = [post.text if s & TEXT else None for post, s in shown]
        photos = [post.photo if s & PHOTO else None for post, s in shown]
        # Tags belong to the text, so they are hidden with it.
        hidden = np.array([post.text is not None and not s & TEXT for post, s in shown], bool)
        return Batch(
            Modality.of(texts, self.widths[0], device),
            Modality.of(photos, self.widths[1], device),
            torch.from_numpy(self.tags[self.owners] * ~hidden[:, None]).to(device),
        )


def masked_mean(rows: Tensor, mask: Tensor) -> Tensor:
    """Average [posts, rows, width] over the rows where `mask` is true."""
    weights = mask / mask.sum(1, keepdim=True).clamp(min=1)
    return (weights[:, None] @ rows)[:, 0]


def around_whole(side: Modality, centre: Tensor | None = None) -> Tensor:
    """Tokens or regions, moved from `centre` (else their own mean) to the embedding of the whole.

    That embedding is what the backbone was trained for, so an untrained CoVLA, with even attention
    and even gates, gives about h_pretrained.
    """
    centre = (
        masked_mean(side.parts, side.mask) if centre is None else centre * side.present[:, None]
    )
    return side.parts + (side.whole - centre)[:, None]
