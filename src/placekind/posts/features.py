"""The features of a batch of posts, which are computed once and read by every scorer."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from placekind.arrays import Arrays, Bools, Ints, prefixed
from placekind.encoders.ngrams import Ngrams
from placekind.posts.backbone import Backbone, Names
from placekind.posts.covla.graph import ContextGraph
from placekind.posts.data import PHOTO, EncodedPost, Examples
from placekind.posts.knowledge import Knowledge, Reading
from placekind.posts.text import text_ngrams


@dataclass(frozen=True)
class Posts:
    """The features of some posts. All but `examples` have one entry for each post."""

    examples: Examples
    names: Names | None  # What the backbone makes of the categories' names, once it has been used.
    ngrams: Ngrams
    reading: Reading | None  # If the method reads text and context without labels.
    time_slots: Ints  # The hour of a weekday from 0, that of a weekend from 24, or -1.
    photo_counts: Ints  # How many photos each post names, whether or not they can be used.

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, examples: Ints | Bools) -> Self:
        return replace(self, examples=self.examples[examples])

    @property
    def for_backbone(self) -> Bools:
        """Which examples the backbone reads. Where there is a `reading`, text alone is not."""
        return np.asarray((self.examples.shown & PHOTO > 0) | (self.reading is None))


@dataclass
class PostEncoder:
    """Turns clean rows into `Posts`. It loads the backbone only once a photo needs it."""

    backbone: Backbone
    categories: list[str]
    graph: ContextGraph
    knowledge: Knowledge | None
    gps_error: float
    names: Names | None = None
    width: int = 0  # Of the backbone's vectors, once it has been used.

    def __call__(self, rows: pl.DataFrame) -> Posts:
        """Encode posts to predict. One with text and photo is also an example of each alone."""
        posts = self.encode(rows, list(self.backbone.posts(rows)))
        return replace(posts, examples=posts.examples.with_halves())

    @property
    def photo_width(self) -> int:
        return int(self.backbone.photos.width or self.width)

    def read_names(self) -> None:
        self.names = self.backbone.names(self.categories)
        self.width = self.names.vectors.shape[1]

    def encode(self, rows: pl.DataFrame, encoded: list[EncodedPost]) -> Posts:
        if not self.width and any(post.photo is not None for post in encoded):
            self.read_names()
        tags = self.graph.embed(rows["tags"].to_list())
        return Posts(
            Examples.of(encoded, tags, (self.width, self.photo_width)),
            self.names,
            text_ngrams(rows["text"] + " " + rows["tags"].list.join(" ")),
            self.knowledge.read(rows, self.gps_error) if self.knowledge else None,
            _time_slots(rows),
            rows["image"].list.len().to_numpy(),
        )

    def arrays(self) -> Arrays:
        return {
            "width": np.array([self.width]),
            **prefixed("names", self.names._asdict() if self.names else {}),
            **prefixed("graph", self.graph.arrays()),
            **prefixed("knowledge", self.knowledge.arrays() if self.knowledge else {}),
            **({"backbone": self.backbone.checkpoint.fingerprint} if self.width else {}),
        }


def _time_slots(rows: pl.DataFrame) -> Ints:
    if "time" not in rows.columns:
        return np.full(len(rows), -1)
    times = rows["time"].dt
    slots = times.hour().cast(int) + 24 * (times.weekday() > 5).cast(int)
    return slots.fill_null(-1).to_numpy()
