"""What a text says of where it was written, before any label: by its likeness to example posts,
and by telling words. It also says whether there is a clue at all.

The constants were chosen on `benchmarks/written_posts/tuning.csv` and on real posts' training rows.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from scipy.special import expit, logit, softmax

from placekind.arrays import Arrays, Floats, pack_json, prefixed, under, unit, unpack_json
from placekind.encoders.ngrams import Ngrams, ngrams, prepare
from placekind.encoders.tfidf import Vocabulary
from placekind.learning.confidence import with_confidence
from placekind.learning.linear import fit_softmax, ridge_scores
from placekind.posts.scenes import Linked, cues, sayings, unclear_posts
from placekind.posts.text import MAX_LENGTH, any_of

SHARPNESS, WORD_WEIGHT = 10.0, 2.0  # From cosines, and from telling words, to logits.
CONFIDENCE = 0.7, 0.9  # Its logit: a constant, and the weight of the best category's.
WISH, CUE = (
    (1.2, 2.0),
    4.0,
)  # The shift and scale of the logit that one is elsewhere, and a cue's part.
MIN_CLUE = 0.25
# Where few posts of a large table are clear, more of those that seem so are chance mentions.
CLEAR_SHARES, RELIABILITY, MIN_POSTS = (0.15, 0.35), (0.68, 0.98), 500
# How far a category's usual lead in a table is taken off, since some have vaguer examples.
EVENING = 0.6
# An n-gram that several of its posts share takes on what those posts seem to be.
MIN_SHARING, SMOOTHING, SPREAD = 4, 4.0, 1.2


class Reading(NamedTuple):
    logits: Floats  # [texts, categories]: calibrated, and so nearly even where there is no clue.
    elsewhere: Floats  # The chance that the writer only wishes, remembers or denies.
    clue: Floats  # The chance of the likeliest scene or category.


class Clues:
    """Its `arrays` are all that it is, so a saved model does not change with the examples."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays

    @classmethod
    def of(cls, linked: Linked, embed: Callable[[Sequence[str]], Floats]) -> Self:
        posts = [*(scene.posts for scene in linked.scenes), unclear_posts()]
        examples, elsewhere = [post for own in posts for post in own], sayings("elsewhere")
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
                    [any_of(own) for own in (*(s.words for s in linked.scenes), cues())]
                ),
                "shares": linked.shares,
                "wishing": wishing[:, 1] - wishing[:, 0],
                "reliability": np.ones(1),
            }
        )

    def adapted(self, texts: pl.Series, vectors: Floats) -> Self:
        """To a table's own posts, which need no labels."""
        if len(texts) < MIN_POSTS:
            return self
        chances = self._scenes(self._hits(texts), self.centred(vectors)) @ self.arrays["shares"]
        reliability = np.interp([np.mean(chances.max(axis=1) > 0.5)], CLEAR_SHARES, RELIABILITY)
        logs = np.log(chances + 1e-6)
        offsets = -EVENING * logs.mean(axis=0)
        guesses = softmax(2 * (logs + offsets), axis=1)
        grams = _ngrams(texts)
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
        leanings *= SPREAD / max((spelled @ leanings).std(), 0.01)
        learned = {"reliability": reliability, "offsets": offsets, "leanings": leanings}
        return type(self)(self.arrays | learned | prefixed("vocabulary", vocabulary.arrays()))

    def read(self, texts: pl.Series, vectors: Floats) -> Reading:
        hits, centred = self._hits(texts), self.centred(vectors)
        scenes = self._scenes(hits, centred)
        chances = (scenes @ self.arrays["shares"]).clip(1e-6, 1 - 1e-6)
        wishing = ridge_scores(self.arrays["wishing"][:, None], centred)[:, 0]
        elsewhere = expit(WISH[1] * (wishing + WISH[0]) + 2 * CUE * (hits[:, -1] > 0))
        logs = np.log(chances)
        if "leanings" in self.arrays:
            spelled = Vocabulary(**under("vocabulary", self.arrays)).vectors(_ngrams(texts))
            logs += self.arrays["offsets"] + spelled @ self.arrays["leanings"]
        ranked = softmax(logs, axis=1)
        best = chances[np.arange(len(chances)), ranked.argmax(axis=1)]
        confidence = expit(CONFIDENCE[0] + CONFIDENCE[1] * logit(best))
        confidence *= self.arrays["reliability"] * (1 - elsewhere)
        logits = np.log(with_confidence(ranked, confidence))
        clue = np.maximum(scenes.max(axis=1), chances.max(axis=1))
        return Reading(logits - logits.mean(axis=1, keepdims=True), elsewhere, clue)

    def centred(self, vectors: Floats) -> Floats:
        return unit(vectors - self.arrays["centre"])

    def _hits(self, texts: pl.Series) -> Floats:
        """[texts, scenes + 1]: how many of each scene's words, and last of the cues, a text has."""
        patterns = enumerate(unpack_json(self.arrays["words"]))
        counts = (
            pl.first().str.extract_all(own).list.n_unique().alias(str(n)) for n, own in patterns
        )
        return texts.to_frame().select(counts).to_numpy().astype(np.float32)

    def _scenes(self, hits: Floats, centred: Floats) -> Floats:
        """Each scene's chance. The rest is that of saying nothing."""
        likeness = np.exp(SHARPNESS * centred @ self.arrays["examples"].T)
        sums = np.add.reduceat(likeness, self.arrays["starts"], axis=1)
        sums[:, :-1] *= np.exp(WORD_WEIGHT * np.sqrt(hits[:, :-1]))
        return np.asarray(sums[:, :-1] / sums.sum(axis=1, keepdims=True))


def _ngrams(texts: pl.Series) -> Ngrams:
    return ngrams(prepare(texts.str.replace_all("(", " ", literal=True), MAX_LENGTH))
