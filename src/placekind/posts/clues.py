"""What a text says of where it was written, before any label: by its likeness to example posts,
and by telling words. It also says whether there is a clue at all.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from scipy.special import expit, logit, softmax

from placekind.arrays import Arrays, Bools, Floats, pack_json, prefixed, under, unit, unpack_json
from placekind.encoders.tfidf import Vocabulary
from placekind.fitted import Numbers
from placekind.learning.calibration import with_confidence
from placekind.learning.linear import fit_softmax, linear_scores
from placekind.posts.scenes import Linked, cues, sayings, unclear_posts
from placekind.posts.text import any_of, text_ngrams

MIN_POSTS = 500  # A smaller table says too little about itself to adapt to.
# An n-gram that several of a table's posts share takes on what those posts seem to be.
MIN_SHARING, SMOOTHING = 4, 4


class TextClues(NamedTuple):
    logits: Floats  # [texts, categories]: nearly even where there is no clue.
    elsewhere: Floats  # The chance that the writer only wishes, remembers or denies.
    has_clue: Bools


class Clues:
    """Its `arrays` hold its examples, so a saved model does not change when those are edited."""

    def __init__(self, arrays: Arrays, numbers: Numbers) -> None:
        self.arrays, self._numbers = arrays, numbers

    @classmethod
    def of(cls, linked: Linked, embed: Callable[[Sequence[str]], Floats], numbers: Numbers) -> Self:
        posts = [*(scene.posts for scene in linked.scenes), unclear_posts()]
        examples, elsewhere = [post for group in posts for post in group], sayings("elsewhere")
        vectors = embed([*examples, *sayings("there"), *elsewhere])
        centre = vectors[: len(examples)].mean(axis=0)
        vectors = unit(vectors - centre)
        is_elsewhere = np.arange(len(vectors)) >= len(vectors) - len(elsewhere)
        said = np.r_[: len(examples) - len(posts[-1]), len(examples) : len(vectors)]
        wishing = fit_softmax(vectors[said], is_elsewhere[said].astype(int), 2, 0.33)
        return cls(
            {
                "centre": centre,
                "examples": vectors[: len(examples)],
                "starts": np.cumsum([0, *map(len, posts[:-1])]),
                "words": pack_json(
                    [any_of(words) for words in (*(s.words for s in linked.scenes), cues())]
                ),
                "shares": linked.shares,
                "wishing": wishing[:, 1] - wishing[:, 0],
                "reliability": np.ones(1),
            },
            numbers,
        )

    def adapted(self, texts: pl.Series, vectors: Floats) -> Self:
        """Fit a copy to a table's own posts, which need no labels."""
        if len(texts) < MIN_POSTS:
            return self
        chances = self._scenes(self._hits(texts), self.centred(vectors)) @ self.arrays["shares"]
        numbers, clear_share = self._numbers, np.mean(chances.max(axis=1) > 0.5)
        reliability = np.interp([clear_share], numbers["clear_shares"], numbers["reliability"])
        logs = np.log(chances + 1e-6)
        offsets = -numbers["evening"] * logs.mean(axis=0)
        guesses = softmax(2 * (logs + offsets), axis=1)
        grams = text_ngrams(texts)
        vocabulary = Vocabulary.of(grams)
        is_shared = np.bincount(vocabulary.vectors(grams).indices) >= MIN_SHARING
        vocabulary = Vocabulary(
            vocabulary.hashes[is_shared], vocabulary.idf[is_shared], vocabulary.unknown
        )
        spelled = vocabulary.vectors(grams)
        leanings = (
            spelled.T
            @ (guesses - guesses.mean(axis=0))
            / (spelled.sum(axis=0) + SMOOTHING)[:, None]
        )
        leanings *= numbers["spread"] / max((spelled @ leanings).std(), 0.01)
        learned = {"reliability": reliability, "offsets": offsets, "leanings": leanings}
        return type(self)(
            self.arrays | learned | prefixed("vocabulary", vocabulary.arrays()), numbers
        )

    def read(self, texts: pl.Series, vectors: Floats) -> TextClues:
        hits, centred, numbers = self._hits(texts), self.centred(vectors), self._numbers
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
        return TextClues(logits - logits.mean(axis=1, keepdims=True), elsewhere, has_clue)

    def centred(self, vectors: Floats) -> Floats:
        return unit(vectors - self.arrays["centre"])

    def _hits(self, texts: pl.Series) -> Floats:
        """Count each text's words of each scene, and last its cues, as [texts, scenes + 1]."""
        patterns = enumerate(unpack_json(self.arrays["words"]))
        counts = (pl.first().str.extract_all(p).list.n_unique().alias(str(n)) for n, p in patterns)
        return texts.to_frame().select(counts).to_numpy().astype(np.float32)

    def _scenes(self, hits: Floats, centred: Floats) -> Floats:
        """Give each scene's chance. The rest is that of saying nothing."""
        likeness = np.exp(self._numbers["sharpness"] * centred @ self.arrays["examples"].T)
        sums = np.add.reduceat(likeness, self.arrays["starts"], axis=1)
        sums[:, :-1] *= np.exp(self._numbers["word_weight"] * np.sqrt(hits[:, :-1]))
        return np.asarray(sums[:, :-1] / sums.sum(axis=1, keepdims=True))
