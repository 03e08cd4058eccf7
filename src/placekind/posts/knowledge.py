"""What is known of posts before any label: from their text, tagged place and geotag."""

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
import torch

from placekind.arrays import Arrays, Bools, Floats, prefixed, under
from placekind.encoders.bert import SENTENCE_FILES, SentenceEncoder
from placekind.encoders.cache import Cache
from placekind.encoders.checkpoint import TEXT_BACKBONE, Checkpoint
from placekind.errors import some
from placekind.fitted import Fitted
from placekind.geo.points import to_points
from placekind.knowledge.links import Links
from placekind.knowledge.world import REACH, World
from placekind.posts import scenes
from placekind.posts.clues import Clues
from placekind.posts.geotags import PlacesAround
from placekind.posts.text import plain_words, tagged_places, with_emoji_named
from placekind.progress import log
from placekind.tables.categories import Taxonomy
from placekind.tables.values import label_key

MAX_SAMPLE = 5_000


class Sources:
    """The text model, the world model and the map. Each is loaded on first use, and then shared."""

    def __init__(self, text_backbone: str | Path | None, places: Any, device: torch.device) -> None:
        cache, self._places = Cache(), places
        checkpoint = Checkpoint(
            text_backbone or TEXT_BACKBONE, cache, SENTENCE_FILES, "--text-backbone"
        )
        self.encoder = SentenceEncoder(checkpoint, cache, device)

    @cached_property
    def world(self) -> World:
        return World.load()

    @cached_property
    def around(self) -> PlacesAround | None:
        if self._places is None:
            return None
        return PlacesAround(self._places, self.world, partial(self.link, are_labels=True))

    def embed(self, texts: Sequence[str]) -> Floats:
        return self.encoder.vectors([with_emoji_named(text) for text in texts])

    def words(self, rows: pl.DataFrame) -> pl.Series:
        ranks = scenes.vocabulary()
        return plain_words(rows, lambda word: self.encoder.word_rank(word) or ranks.get(word))

    def link(self, taxonomy: Taxonomy, are_labels: bool = False) -> Links:
        """Read a list as categories of places."""
        return Links.of(taxonomy, self.world, self.encoder.vectors, are_labels)


class Reading(NamedTuple):
    """What posts say without labels. Logits are [posts, categories], or zero for no such input."""

    text: Floats
    place: Floats
    geotag: Floats
    elsewhere: Floats  # The chance that the text only wishes, remembers or denies.
    has_clue: Bools  # In its text.
    sentences: Floats  # Their embeddings, [posts, width]. The width is 0 if no post has text.


class Knowledge:
    def __init__(self, sources: Sources, taxonomy: Taxonomy, fitted: Fitted) -> None:
        self._sources, self._taxonomy, self._fitted = sources, taxonomy, fitted
        self._labelled: set[str] = set()  # Labels teach what a category's name does not say.
        # These wait until a post has words or a place, so that photos alone need no text model.
        self._clues: Clues | None = None
        self._kind_shares: Floats = np.zeros(0)  # [the world model's kinds, categories]

    def adapted(self, rows: pl.DataFrame) -> Self:
        """Fit the clues to a table's own texts, which need no labels."""
        self._labelled = set(label_key(rows["category"].drop_nulls().unique()))
        if len(with_text := rows.filter(pl.col("text") != "")):
            words = self._sources.words(with_text[:: len(with_text) // MAX_SAMPLE + 1])
            self._clues = self._linked().adapted(words, self._sources.embed(words.to_list()))
        return self

    def read(self, rows: pl.DataFrame, gps_error: float) -> Reading:
        text, place, geotag = np.zeros((3, len(rows), len(self._taxonomy.categories)), np.float32)
        elsewhere, has_clue = np.zeros(len(rows)), np.zeros(len(rows), bool)
        words, sentences = self._sources.words(rows), np.zeros((len(rows), 0), np.float32)
        if len(worded := (words != "").arg_true().to_numpy()):
            clues, vectors = self._linked(), self._sources.embed(words[worded].to_list())
            text[worded], elsewhere[worded], has_clue[worded] = clues.read(words[worded], vectors)
            sentences = np.zeros((len(rows), vectors.shape[1]), np.float32)
            sentences[worded] = clues.centred(vectors)
        points = np.full((len(rows), 3), np.nan)
        if "lon" in rows.columns:
            points = to_points(rows["lon"].to_numpy(), rows["lat"].to_numpy())
            if around := self._sources.around:
                self._linked()
                numbers = self._fitted["geotags"]
                geotag[:] = around.logits(points, self._kind_shares, gps_error, numbers)
        names = tagged_places(rows)
        if len(tagged := (names != "").arg_true().to_numpy()):
            place[tagged] = self._by_name(names[tagged], points[tagged])
        return Reading(text, place, geotag, elsewhere, has_clue, sentences)

    def arrays(self) -> Arrays:
        if not self._clues:
            return {}
        return {
            **prefixed("clues", self._clues.arrays),
            **prefixed("world", self._sources.world.arrays),
            "kinds": self._kind_shares,
            "backbone": self._sources.encoder.checkpoint.fingerprint,
        }

    def restored(self, arrays: Arrays) -> Self:
        if arrays:
            self._sources.encoder.checkpoint.check(arrays["backbone"])
            self._sources.world, self._kind_shares = World(under("world", arrays)), arrays["kinds"]
            self._clues = Clues(under("clues", arrays), self._fitted["clues"])
        return self

    def _by_name(self, names: pl.Series, points: Floats) -> Floats:
        clues, words, numbers = (
            self._linked(),
            names.str.to_lowercase(),
            self._fitted["tagged_place"],
        )
        shares = self._sources.world.probabilities(names, points, REACH) @ self._kind_shares
        rest = (1 - shares.sum(axis=1, keepdims=True)).clip(min=0) + numbers["min_probability"]
        by_world = np.log(shares + rest / shares.shape[1])
        as_text = clues.read(words, self._sources.embed(words.to_list())).logits
        logits = numbers["by_world"] * by_world + numbers["as_text"] * as_text
        return np.asarray(logits - logits.mean(axis=1, keepdims=True))

    def _linked(self) -> Clues:
        if not self._clues:
            linked = scenes.link(self._taxonomy, self._sources.world.kinds, self._sources.link)
            self._clues = Clues.of(linked, self._sources.embed, self._fitted["clues"])
            self._kind_shares = linked.kinds
            guessed = pl.Series(self._taxonomy.categories).filter(linked.is_guess)
            if len(guessed := guessed.filter(~label_key(guessed).is_in(list(self._labelled)))):
                log.warning(
                    f"In the list, the meaning of {some(guessed)} is a guess, so such posts may be "
                    "missed. Name a place, such as 'stadium', add a column of `examples` to the "
                    "list, or label a few posts."
                )
        return self._clues
