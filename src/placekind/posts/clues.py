"""What a text says of where it was written, by example posts and telling words, with no labels."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from scipy.special import expit, logit, softmax

from placekind.arrays import Arrays, Bools, Floats, pack_json, prefixed, under, unit, unpack_json
from placekind.encoders.tfidf import Vocabulary
from placekind.fitted import Numbers
from placekind.learning.calibration import with_confidence
from placekind.learning.linear import fit_softmax, linear_scores
from placekind.posts.scenes import CUES, UNCLEAR_POSTS, Linked, sayings
from placekind.posts.text import any_of, text_ngrams

MIN_POSTS = 500  # A smaller table says too little about itself to adapt to.
SHORT_TEXT = 2_000

Embed = Callable[[Iterable[str]], Floats]


class TextClues(NamedTuple):
    """Each field has one entry for each text, which is zeros for a text with no words."""

    logits: Floats  # [texts, categories]: nearly even where there is no clue.
    elsewhere: Floats  # The chance that the writer only wishes, remembers or denies.
    has_clue: Bools
    sentences: Floats  # The centred embeddings.


@dataclass(frozen=True)
class Clues:
    """The `arrays` hold the examples, so a saved model does not change when those are edited."""

    arrays: Arrays
    embed: Embed
    numbers: Numbers

    @classmethod
    def of(cls, linked: Linked, embed: Embed, numbers: Numbers) -> Self:
        posts = [*(scene.posts for scene in linked.scenes), UNCLEAR_POSTS]
        examples, elsewhere = [post for group in posts for post in group], sayings("elsewhere")
        vectors = embed([*examples, *sayings("there"), *elsewhere])
        centre = vectors[: len(examples)].mean(axis=0)
        vectors = unit(vectors - centre)
        is_elsewhere = np.arange(len(vectors)) >= len(vectors) - len(elsewhere)
        said = np.r_[: len(examples) - len(posts[-1]), len(examples) : len(vectors)]
        wishes = is_elsewhere[said].astype(int)
        wishing = fit_softmax(vectors[said], wishes, 2, numbers["wish_penalty"])
        arrays = {
            "centre": centre,
            "examples": vectors[: len(examples)],
            "starts": np.cumsum([0, *map(len, posts[:-1])]),
            "words": pack_json([*(scene.words for scene in linked.scenes), CUES]),
            "shares": linked.shares,
            "kind_shares": linked.kind_shares,
            "wishing": wishing[:, 1] - wishing[:, 0],
            "reliability": np.ones(1),
        }
        return cls(arrays, embed, numbers)

    def adapted(self, texts: pl.Series) -> Self:
        """Fit a copy to a table's posts, which need no labels."""
        if len(texts) < MIN_POSTS:
            return self
        chances = self._scenes(self._hits(texts), self._embed(texts)) @ self.arrays["shares"]
        numbers, clear_share = self.numbers, np.mean(chances.max(axis=1) > 0.5)
        reliability = np.interp([clear_share], numbers["clear_shares"], numbers["reliability"])
        logs = np.log(chances + 1e-6)
        offsets = -numbers["evening"] * logs.mean(axis=0)
        guesses = softmax(2 * (logs + offsets), axis=1)
        # An n-gram that several of the posts share takes on what those posts seem to be.
        every = Vocabulary.of(grams := text_ngrams(texts))
        is_shared = np.bincount(every.vectors(grams).indices) >= numbers["min_sharing"]
        vocabulary = Vocabulary(every.hashes[is_shared], every.idf[is_shared], every.unknown)
        spelled = vocabulary.vectors(grams)
        leanings = spelled.T @ (guesses - guesses.mean(axis=0))
        leanings /= (spelled.sum(axis=0) + numbers["ngram_smoothing"])[:, None]
        leanings *= numbers["spread"] / max((spelled @ leanings).std(), 0.01)
        learned = {"reliability": reliability, "offsets": offsets, "leanings": leanings}
        learned |= prefixed("vocabulary", vocabulary.arrays())
        return replace(self, arrays=self.arrays | learned)

    def read(self, texts: pl.Series) -> TextClues:
        hits, centred, numbers = self._hits(texts), self._embed(texts), self.numbers
        scenes = self._scenes(hits, centred)
        chances = (scenes @ self.arrays["shares"]).clip(1e-6, 1 - 1e-6)
        wishing = linear_scores(self.arrays["wishing"][:, None], centred)[:, 0]
        shift, scale = numbers["wish"]
        elsewhere = expit(scale * (wishing + shift) + numbers["cue"] * (hits[:, -1] > 0))
        logs = np.log(chances)
        if "leanings" in self.arrays:
            spelled = Vocabulary(**under("vocabulary", self.arrays)).vectors(text_ngrams(texts))
            logs += self.arrays["offsets"] + spelled @ self.arrays["leanings"]
        ranked = softmax(logs, axis=1)
        best = chances[np.arange(len(chances)), ranked.argmax(axis=1)]
        bias, slope = numbers["scaling"]
        sharpened = expit(bias + slope * logit(best)) * self.arrays["reliability"] * (1 - elsewhere)
        logits = np.log(with_confidence(ranked, sharpened))
        has_clue = np.maximum(scenes.max(axis=1), chances.max(axis=1)) >= numbers["min_clue"]
        clues = logits - logits.mean(axis=1, keepdims=True), elsewhere, has_clue, centred
        for values in clues:
            values[(texts == "").to_numpy()] = 0
        return TextClues(*clues)

    def _embed(self, texts: pl.Series) -> Floats:
        return unit(self.embed(texts) - self.arrays["centre"])

    def _hits(self, texts: pl.Series) -> Floats:
        """Count each text's words of each scene, and last its cues, as [texts, scenes + 1]."""
        hits, joined = np.zeros((len(texts), len(self._words)), np.float32), "\n".join(texts)
        # In a short text, a plain search takes far less time than compiling a pattern does.
        counts = {
            str(column): pl.first().str.extract_all(any_of(words)).list.n_unique()
            for column, words in enumerate(self._words)
            if len(joined) > SHORT_TEXT or any(word in joined for word in words)
        }
        if counts:
            hits[:, [*map(int, counts)]] = texts.to_frame().select(**counts).to_numpy()
        return hits

    @cached_property
    def _words(self) -> list[tuple[str, ...]]:
        return [*map(tuple, unpack_json(self.arrays["words"]))]

    def _scenes(self, hits: Floats, centred: Floats) -> Floats:
        """Give each scene's chance. The rest is that of saying nothing."""
        likeness = np.exp(self.numbers["sharpness"] * centred @ self.arrays["examples"].T)
        sums = np.add.reduceat(likeness, self.arrays["starts"], axis=1)
        sums[:, :-1] *= np.exp(self.numbers["word_weight"] * np.sqrt(hits[:, :-1]))
        return np.asarray(sums[:, :-1] / sums.sum(axis=1, keepdims=True))
