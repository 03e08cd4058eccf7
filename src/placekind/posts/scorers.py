"""The scorers of posts. Each gives logits, [examples, categories], or zeros for no input."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from placekind.arrays import Arrays, Floats, Ints, Rows, unit
from placekind.fitted import Numbers
from placekind.learning.device import to_arrays, to_tensors
from placekind.learning.linear import fit_softmax, linear_scores
from placekind.learning.ngram_model import NgramModel
from placekind.learning.schedule import Schedule
from placekind.learning.training import train
from placekind.posts.data import PHOTO, TEXT, Examples
from placekind.posts.features import Posts
from placekind.posts.methods import PostSpec
from placekind.posts.network import PostNetwork

MODALITY_DROPOUT = 0.15
MIN_STEPS, MAX_EPOCHS = 100, 30  # A few labels make few batches, so they get more epochs.
PREDICTION_BATCH = 64
TIME_SLOTS = 48
USUAL_POSTS = 30  # Each category is taken to have this many more posts, at the usual hours.


@dataclass(frozen=True)
class PostScorer:
    categories: int
    numbers: Numbers
    learned: Arrays = field(default_factory=dict)  # Empty until it has learned from labels.

    def trained(self, posts: Posts, labels: Ints) -> Self:
        """Learn from the examples, in a copy. `labels` has one for each post."""
        return self

    def score(self, posts: Posts) -> Floats:
        logits = np.zeros((len(posts), self.categories), np.float32)
        self._fill(logits, posts)
        return logits

    def arrays(self) -> Arrays:
        return self.learned

    def restored(self, arrays: Arrays) -> Self:
        return replace(self, learned=arrays)

    def _fill(self, logits: Floats, posts: Posts) -> None:
        raise NotImplementedError


@dataclass(frozen=True)
class NamesScorer(PostScorer):
    """Scores a text or a photo by its likeness to the categories' names. It needs no labels."""

    side: int = TEXT

    def _fill(self, logits: Floats, posts: Posts) -> None:
        rows = np.flatnonzero(posts.for_backbone & (posts.examples.shown & self.side > 0))
        if posts.names and len(rows):
            scale = self.numbers["text_scale" if self.side == TEXT else "photo_scale"]
            logits[rows] = posts.names.logits(posts.examples[rows].wholes(self.side), scale)
        if posts.reading and self.side == TEXT:
            logits *= 1 - posts.reading.elsewhere[posts.examples.owners, None]


@dataclass(frozen=True)
class ReadingScorer(PostScorer):
    """Passes on what a post's "text", "place" or "geotag" says without labels."""

    source: str = "text"

    def _fill(self, logits: Floats, posts: Posts) -> None:
        logits[:] = getattr(posts.reading, self.source)[posts.examples.owners]
        if self.source == "text":
            logits[posts.examples.shown & TEXT == 0] = 0


@dataclass(frozen=True, kw_only=True)
class NetworkScorer(PostScorer):
    """Scores by the method's network, such as CoVLA."""

    network: PostNetwork
    schedule: Schedule

    def trained(self, posts: Posts, labels: Ints) -> Self:
        """This is the paper's stage two."""
        network, examples = copy.deepcopy(self.network), posts.examples[posts.for_backbone]

        def loss(batch: Ints) -> Tensor:
            shown = examples[batch].with_dropout(MODALITY_DROPOUT)
            targets = torch.from_numpy(labels[shown.owners]).to(network.device)
            return network.loss(shown.batch(network.device), targets)

        enough = math.ceil(MIN_STEPS / math.ceil(max(len(examples), 1) / self.schedule.batch_size))
        schedule = replace(self.schedule, epochs=max(self.schedule.epochs, min(enough, MAX_EPOCHS)))
        rows = np.arange(len(examples))
        train(network, loss, rows, schedule, "Learning from labels", examples.lengths())
        return replace(self, network=network)

    def arrays(self) -> Arrays:
        return to_arrays(self.network.state_dict())

    def restored(self, arrays: Arrays) -> Self:
        self.network.eval().load_state_dict(to_tensors(arrays, self.network.device))
        return self

    @torch.inference_mode()
    def _fill(self, logits: Floats, posts: Posts) -> None:
        read = np.flatnonzero(posts.for_backbone)
        by_length = read[np.argsort(posts.examples.lengths()[read], kind="stable")]  # Less padding.
        for first in range(0, len(read), PREDICTION_BATCH):
            rows = by_length[first : first + PREDICTION_BATCH]
            logits[rows] = self.network(posts.examples[rows].batch(self.network.device)).cpu()


@dataclass(frozen=True)
class NgramScorer(PostScorer):
    """Scores a text by an SVM on its n-grams, which learns words that no backbone knows."""

    def trained(self, posts: Posts, labels: Ints) -> Self:
        rows = posts.examples.owners[posts.examples.shown & TEXT > 0]
        if not len(rows):
            return self
        seed = int(torch.randint(2**31, ()))
        model = NgramModel.fit_to_keywords(posts.ngrams, labels, rows, self.categories, seed)
        return self.restored(model.arrays())

    @cached_property
    def _model(self) -> NgramModel:
        return NgramModel.from_arrays(self.learned)

    def _fill(self, logits: Floats, posts: Posts) -> None:
        if self.learned:
            has_text = posts.examples.shown & TEXT > 0
            vectors = self._model.vocabulary.vectors(posts.ngrams)[posts.examples.owners[has_text]]
            logits[has_text] = 2 * self._model.scores(Rows.of(vectors))


@dataclass(frozen=True)
class ProbeScorer(PostScorer):
    """Scores by a logistic regression on the embedding of the sentence, or of the photo."""

    side: int = TEXT

    def trained(self, posts: Posts, labels: Ints) -> Self:
        rows, vectors = self._vectors(posts)
        if not len(rows):
            return self
        penalty = self.numbers["text_penalty" if self.side == TEXT else "photo_penalty"]
        centre, truth = vectors.mean(axis=0), labels[posts.examples.owners[rows]]
        weights = fit_softmax(unit(vectors - centre), truth, self.categories, penalty)
        return self.restored({"centre": centre, "weights": weights})

    def _fill(self, logits: Floats, posts: Posts) -> None:
        rows, vectors = self._vectors(posts)
        if self.learned and len(rows):
            centred = unit(vectors - self.learned["centre"])
            logits[rows] = linear_scores(self.learned["weights"], centred)

    def _vectors(self, posts: Posts) -> tuple[Ints, Floats]:
        """Give the examples that show this side, and their vectors."""
        assert posts.reading
        rows, sentences = np.flatnonzero(posts.examples.shown & self.side), posts.reading.sentences
        if self.side == PHOTO:
            return rows, posts.examples[rows].wholes(PHOTO)
        rows = rows if sentences.shape[1] else rows[:0]
        owners = posts.examples.owners[rows]
        tags = self.numbers["tag_weight"] * unit(posts.examples.tags[owners])
        return rows, np.hstack([sentences[owners], tags])


@dataclass(frozen=True)
class TimeScorer(PostScorer):
    """Scores by how much commoner than usual each category is at the post's hour."""

    def trained(self, posts: Posts, labels: Ints) -> Self:
        slots, truth = posts.time_slots[posts.examples.owners], labels[posts.examples.owners]
        counts = np.zeros((TIME_SLOTS, self.categories))
        np.add.at(counts, (slots[slots >= 0], truth[slots >= 0]), 1)
        days = counts.reshape(2, 24, self.categories)  # Smoothed over hours, and over the two days.
        days = (2 * days + np.roll(days, 1, axis=1) + np.roll(days, -1, axis=1)) / 4
        counts = (4 * days + days[::-1]).reshape(TIME_SLOTS, self.categories) / 5
        usual = (counts.sum(axis=1, keepdims=True) + 1) / (counts.sum() + TIME_SLOTS)
        ratios = (counts + USUAL_POSTS * usual) / (counts.sum(axis=0) + USUAL_POSTS) / usual
        # A last row of zeros serves the posts that have no time.
        return self.restored({"logits": np.pad(np.log(ratios), ((0, 1), (0, 0))).astype("float32")})

    def _fill(self, logits: Floats, posts: Posts) -> None:
        if self.learned:
            logits[:] = self.learned["logits"][posts.time_slots[posts.examples.owners]]


def scorers_of(
    spec: PostSpec, categories: int, numbers: Numbers, network: PostNetwork | None
) -> dict[str, PostScorer]:
    """Make a method's scorers, before they have learned from any label."""
    scorers: dict[str, PostScorer] = {}

    def add(name: str, built: Callable[..., PostScorer], **settings: object) -> None:
        scorers[name] = built(categories, numbers, **settings)

    if spec.names:
        add("text_names", NamesScorer, side=TEXT)
        add("photo_names", NamesScorer, side=PHOTO)
    if network:
        add("network", NetworkScorer, network=network, schedule=spec.schedule)
    if spec.ngrams:
        add("ngrams", NgramScorer)
    if spec.knowledge:
        add("clues", ReadingScorer, source="text")
        add("place", ReadingScorer, source="place")
        add("geotag", ReadingScorer, source="geotag")
        add("time", TimeScorer)
        add("text_probe", ProbeScorer, side=TEXT)
        add("photo_probe", ProbeScorer, side=PHOTO)
    return scorers


def pretrain(network: PostNetwork, schedule: Schedule, examples: Examples) -> None:
    """Run the paper's stage one, which aligns texts with their photos and needs no labels."""
    paired = np.flatnonzero(examples.shown == TEXT | PHOTO)

    def loss(batch: Ints) -> Tensor:
        return network.pretraining_loss(examples[batch].batch(network.device))

    if len(paired) > 1:
        train(network, loss, paired, schedule, "Aligning text and photos")
