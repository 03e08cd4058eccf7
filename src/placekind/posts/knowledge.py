"""What is known of posts before any label: from their text, tagged place and geotag."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
import torch

from placekind.arrays import Arrays, Bools, Floats, prefixed, under
from placekind.encoders.cache import Cache
from placekind.encoders.checkpoint import TEXT_BACKBONE, Checkpoint
from placekind.encoders.sentences import FILES, SentenceEncoder
from placekind.geo.points import to_points
from placekind.knowledge.links import Links
from placekind.knowledge.prior import REACH
from placekind.knowledge.world import World
from placekind.posts import scenes
from placekind.posts.clues import MIN_CLUE, Clues
from placekind.posts.geotags import PlacesAround
from placekind.posts.text import plain_words, tagged_places, with_emoji_named
from placekind.tables.categories import Taxonomy

MAX_SURVEYED = 5_000
# A place's name is read twice, by the world model and as a text, and the two overlap.
BY_WORLD, AS_TEXT, MIN_CHANCE = 0.8, 0.6, 0.1


class Sources:
    """The text model and the map, each loaded on first use. A model's clones share them."""

    def __init__(self, text_backbone: str | Path | None, places: Any, device: torch.device) -> None:
        cache, self._places = Cache(), places
        checkpoint = Checkpoint(text_backbone or TEXT_BACKBONE, cache, FILES, "--text-backbone")
        self.encoder = SentenceEncoder(checkpoint, cache, device)

    @cached_property
    def around(self) -> PlacesAround | None:
        return None if self._places is None else PlacesAround(self._places, self.labels_as_places)

    def embed(self, texts: Sequence[str]) -> Floats:
        return self.encoder.vectors([with_emoji_named(text) for text in texts])

    def words(self, rows: pl.DataFrame) -> pl.Series:
        known = scenes.vocabulary()
        return plain_words(rows, lambda word: self.encoder.word_rank(word) or known.get(word))

    def as_places(self, taxonomy: Taxonomy, are_labels: bool = False) -> Links:
        return Links.of(taxonomy, World.load(), self.encoder.vectors, are_labels)

    def labels_as_places(self, taxonomy: Taxonomy) -> Links:
        return self.as_places(taxonomy, are_labels=True)


class Known(NamedTuple):
    """For each post. Logits are [posts, categories], and zero where it lacks that input."""

    text: Floats
    place: Floats
    geotag: Floats
    elsewhere: Floats  # The chance that the text only wishes, remembers or denies.
    has_clue: Bools  # In its text.
    sentences: (
        Floats  # [posts, width], about the examples' centre. The width is 0 if none has text.
    )


@dataclass(frozen=True)
class Knowledge:
    sources: Sources
    taxonomy: Taxonomy
    arrays: Arrays  # Empty until a post has words, so that photos alone need no text model.

    @classmethod
    def of(cls, sources: Sources, taxonomy: Taxonomy, rows: pl.DataFrame) -> Self:
        knowledge = cls(sources, taxonomy, {})
        with_text = rows.filter(pl.col("text") != "")
        if len(with_text):
            words = sources.words(with_text[:: len(with_text) // MAX_SURVEYED + 1])
            clues = knowledge._clues().adapted(words, sources.embed(words.to_list()))
            knowledge.arrays.update(prefixed("clues", clues.arrays))
        return knowledge

    def read(self, rows: pl.DataFrame, gps_error: float) -> Known:
        text, place, geotag = np.zeros((3, len(rows), len(self.taxonomy.categories)), np.float32)
        elsewhere, clue, sentences = *np.zeros((2, len(rows))), np.zeros((len(rows), 0), np.float32)
        words = self.sources.words(rows)
        if len(own := (words != "").arg_true().to_numpy()):
            clues, vectors = self._clues(), self.sources.embed(words[own].to_list())
            text[own], elsewhere[own], clue[own] = clues.read(words[own], vectors)
            sentences = np.zeros((len(rows), vectors.shape[1]), np.float32)
            sentences[own] = clues.centred(vectors)
        points = np.full((len(rows), 3), np.nan)
        if "lon" in rows.columns:
            points = to_points(rows["lon"].to_numpy(), rows["lat"].to_numpy())
            if self.sources.around:
                geotag[:] = self.sources.around.logits(points, self._kinds(), gps_error)
        names = tagged_places(rows)
        if len(own := (names != "").arg_true().to_numpy()):
            place[own] = self._by_name(names[own], points[own])
        return Known(text, place, geotag, elsewhere, clue >= MIN_CLUE, sentences)

    def _by_name(self, names: pl.Series, points: Floats) -> Floats:
        chances = World.load().probabilities(names, points, REACH) @ self._kinds()
        rest = (1 - chances.sum(axis=1, keepdims=True)).clip(min=0) + MIN_CHANCE
        words = names.str.to_lowercase()
        as_text = self._clues().read(words, self.sources.embed(words.to_list())).logits
        logits: Floats = BY_WORLD * np.log(chances + rest / chances.shape[1]) + AS_TEXT * as_text
        return np.asarray(logits - logits.mean(axis=1, keepdims=True))

    def _kinds(self) -> Floats:
        self._clues()
        return self.arrays["kinds"]

    def _clues(self) -> Clues:
        if not self.arrays:
            linked = scenes.link(self.taxonomy, self.sources.as_places)
            clues = Clues.of(linked, self.sources.embed)
            self.arrays.update(
                prefixed("clues", clues.arrays),
                kinds=linked.kinds,
                backbone=self.sources.encoder.checkpoint.fingerprint,
            )
        return Clues(under("clues", self.arrays))
