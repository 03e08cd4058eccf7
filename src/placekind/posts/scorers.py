"""The parts of a method that learn from labels: its network, and an SVM on the text's n-grams."""

import copy
import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
import torch
from torch import Tensor

from placekind.arrays import Arrays, Bools, Floats, Ints, prefixed, under
from placekind.encoders.ngrams import Ngrams, ngrams, prepare
from placekind.learning.blend import Blend
from placekind.learning.device import to_tensors
from placekind.learning.ngram_model import SCORE, NgramModel
from placekind.learning.training import train
from placekind.posts.backbone import Names
from placekind.posts.data import BOTH, PHOTO, TEXT, Examples
from placekind.posts.methods import PostSpec
from placekind.posts.network import PostNetwork

# The scorers, in order.
NAMES_IN_TEXT, NAMES_IN_PHOTO, NETWORK, NGRAMS = range(4)
NAMES, SCORERS = [NAMES_IN_TEXT, NAMES_IN_PHOTO], 4
# The penalty rises steeply below FEW_POSTS, where a gain on held-out posts is mostly luck.
L2_PENALTY, FEW_POSTS = 1.5, 150
# From cosines to logits.
TEXT_SCALE, PHOTO_SCALE = 50.0, 100.0
MAX_TEXT_LENGTH = 10_000
MODALITY_DROPOUT = 0.15
# A few labels make few batches, so they get more epochs.
MIN_STEPS, MAX_EPOCHS = 100, 30
PREDICTION_BATCH = 64


def text_ngrams(rows: pl.DataFrame) -> Ngrams:
    text = rows["text"] + " " + rows["tags"].list.join(" ")
    # Unlike a place's name, a post does not keep its lesser parts in brackets.
    return ngrams(prepare(text.str.replace_all("[(（]", " "), MAX_TEXT_LENGTH))


def blend_of(scorers: list[int], has_labels: Bools) -> Blend:
    """One that goes by these scorers alone."""
    weights = np.zeros((BOTH + 1, SCORERS), np.float32)
    weights[:, scorers] = 1
    return Blend(weights, has_labels)


def fit_blend(scores: Floats, labels: Ints, groups: Ints, has_labels: Bools) -> Blend:
    scores, labels = scores[:, :, has_labels], np.cumsum(has_labels)[labels] - 1
    blend = blend_of(NAMES, has_labels)
    for group in (TEXT, PHOTO, BOTH):
        if group == BOTH:  # Start from what each half has shown, in case no post has both.
            blend.weights[BOTH] = np.maximum(blend.weights[TEXT], blend.weights[PHOTO])
            blend.weights[BOTH, NAMES] = blend.weights[[TEXT, PHOTO], NAMES]
        rows = groups == group
        penalty = L2_PENALTY * (1 + (FEW_POSTS / max(int(rows.sum()), 1)) ** 2)
        blend.fit(group, scores[rows], labels[rows], penalty)
    return blend


def pretrain(network: PostNetwork, spec: PostSpec, examples: Examples) -> None:
    """Stage one, which needs no labels."""
    paired = np.flatnonzero(examples.shown == BOTH)
    if spec.pretraining and len(paired) > 1:

        def loss(batch: Ints) -> Tensor:
            return network.pretraining_loss(examples[batch].batch(network.device))

        train(network, loss, paired, spec.pretraining, "Aligning text and photos")


@dataclass(frozen=True)
class Scorers:
    names: Names | None = None
    network: PostNetwork | None = None
    ngram_model: NgramModel | None = None

    def trained(
        self, spec: PostSpec, examples: Examples, grams: Ngrams, labels: Ints, categories: int
    ) -> Self:
        """Stage two, on a copy. `grams` and `labels` have an entry for each of `examples.posts`."""
        network, ngram_model = copy.deepcopy(self.network), None
        if network:
            _fine_tune(network, spec, examples, labels)
        with_text = examples.owners[examples.shown & TEXT > 0]
        if spec.ngrams and len(with_text):
            seed = int(torch.randint(2**31, ()))
            ngram_model = NgramModel.fit_to_keywords(grams, labels, with_text, categories, seed)
        return replace(self, network=network, ngram_model=ngram_model)

    @torch.inference_mode()
    def scores(self, examples: Examples, grams: Ngrams, categories: int) -> Floats:
        scores = np.zeros((len(examples), SCORERS, categories), np.float32)
        by_length = np.argsort(examples.lengths(), kind="stable")  # Less padding.
        for first in range(0, len(examples), PREDICTION_BATCH):
            rows = by_length[first : first + PREDICTION_BATCH]
            if self.names:
                whole = examples[rows].batch(torch.device("cpu"), parts=False)
                text, photo = whole.text.whole.numpy(), whole.photo.whole.numpy()
                scores[rows, NAMES_IN_TEXT] = self.names.logits(text, TEXT_SCALE)
                scores[rows, NAMES_IN_PHOTO] = self.names.logits(photo, PHOTO_SCALE)
            if self.network:
                batch = examples[rows].batch(self.network.device)
                scores[rows, NETWORK] = self.network(batch).cpu().numpy()
        if self.ngram_model:
            rows = np.flatnonzero(examples.shown & TEXT)
            vectors = self.ngram_model.vocabulary.vectors(grams)[examples.owners[rows]]
            scores[rows, NGRAMS] = 2 * self.ngram_model.scores(vectors)[:, SCORE]
        return scores

    def arrays(self) -> Arrays:
        weights = self.network.state_dict() if self.network else {}
        return {
            **prefixed("names", self.names._asdict() if self.names else {}),
            **prefixed("network", {name: value.cpu().numpy() for name, value in weights.items()}),
            **prefixed("ngrams", self.ngram_model.arrays() if self.ngram_model else {}),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays, network: PostNetwork | None) -> Self:
        if network:
            network.eval().load_state_dict(to_tensors(under("network", arrays), network.device))
        names, counted = under("names", arrays), under("ngrams", arrays)
        return cls(
            Names(**names) if names else None,
            network,
            NgramModel.from_arrays(counted) if counted else None,
        )


def _fine_tune(network: PostNetwork, spec: PostSpec, examples: Examples, labels: Ints) -> None:
    def loss(batch: Ints) -> Tensor:
        shown = examples[batch].with_dropout(MODALITY_DROPOUT)
        targets = torch.from_numpy(labels[shown.owners]).to(network.device)
        return network.loss(shown.batch(network.device), targets)

    schedule = spec.schedule
    enough = math.ceil(MIN_STEPS / math.ceil(max(len(examples), 1) / schedule.batch_size))
    schedule = replace(schedule, epochs=max(schedule.epochs, min(enough, MAX_EPOCHS)))
    train(
        network,
        loss,
        np.arange(len(examples)),
        schedule,
        "Learning from labels",
        examples.lengths(),
    )
