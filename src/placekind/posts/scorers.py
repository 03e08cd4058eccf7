"""The parts of a method that learn from labels: its network, an SVM, and linear probes."""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl
import torch
from torch import Tensor

from placekind.arrays import Arrays, Bools, Floats, Ints, prefixed, under, unit
from placekind.encoders.ngrams import Ngrams, ngrams, prepare
from placekind.learning.blend import Blend
from placekind.learning.device import to_tensors
from placekind.learning.linear import fit_softmax, ridge_scores
from placekind.learning.ngram_model import NgramModel
from placekind.learning.training import train
from placekind.posts.backbone import Names
from placekind.posts.data import BOTH, PHOTO, TEXT, Examples
from placekind.posts.knowledge import Known
from placekind.posts.methods import PostSpec
from placekind.posts.network import PostNetwork
from placekind.posts.times import fit_times

# The scorers, in order.
NAMES_IN_TEXT, NAMES_IN_PHOTO, NETWORK, NGRAMS = range(4)
CLUES, PLACE, GEOTAG, TIME, TEXT_PROBE, PHOTO_PROBE = range(4, SCORERS := 10)
OF_CONTEXT = [PLACE, GEOTAG, TIME]
PROBE_PENALTY, TAG_WEIGHT = {"text": 0.5, "photo": 0.1}, 0.5
# The penalty rises steeply below FEW_POSTS, where a gain on held-out posts is mostly luck.
L2_PENALTY, FEW_POSTS = 1.5, 150
# From cosines to logits.
TEXT_SCALE, PHOTO_SCALE = 50.0, 100.0
BESIDE_A_PHOTO = 0.7, 0.5  # The weights of the two readings of its text.
MAX_TEXT_LENGTH = 10_000
MODALITY_DROPOUT = 0.15
# A few labels make few batches, so they get more epochs.
MIN_STEPS, MAX_EPOCHS = 100, 30
PREDICTION_BATCH = 64


def text_ngrams(rows: pl.DataFrame) -> Ngrams:
    text = rows["text"] + " " + rows["tags"].list.join(" ")
    # Unlike a place's name, a post does not keep its lesser parts in brackets.
    return ngrams(prepare(text.str.replace_all("[(（]", " "), MAX_TEXT_LENGTH))


class Features(NamedTuple):
    """Of posts, besides what the backbone makes of them."""

    grams: Ngrams
    known: Known | None
    time_slots: Ints


def initial_weights(spec: PostSpec) -> Floats:
    """[groups, scorers] for the blend: what needs no labels, or else the network."""
    weights = np.zeros((BOTH + 1, SCORERS), np.float32)
    weights[:, [NAMES_IN_TEXT, NAMES_IN_PHOTO] if spec.names else NETWORK] = 1
    weights[:, [CLUES, PLACE, GEOTAG]] = spec.knowledge
    if spec.knowledge:
        weights[BOTH, [NAMES_IN_TEXT, CLUES]] = BESIDE_A_PHOTO
    return weights


def fit_blend(
    initial: Floats, scores: Floats, labels: Ints, groups: Ints, has_labels: Bools
) -> Blend:
    scores, labels = scores[:, :, has_labels], np.cumsum(has_labels)[labels] - 1
    blend, is_learned = Blend(initial.copy(), has_labels), initial[BOTH] == 0
    for group in (TEXT, PHOTO, BOTH):
        if group == BOTH:  # Start from what each half has shown, in case no post has both.
            blend.weights[BOTH, is_learned] = blend.weights[[TEXT, PHOTO]].max(axis=0)[is_learned]
            blend.weights[BOTH, NAMES_IN_PHOTO] = blend.weights[PHOTO, NAMES_IN_PHOTO]
            blend.weights[BOTH, CLUES] *= blend.weights[TEXT, CLUES]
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
    tables: Arrays = field(default_factory=dict)  # The probes' weights, and the times'.

    def trained(
        self, spec: PostSpec, examples: Examples, features: Features, labels: Ints, categories: int
    ) -> Self:
        """Stage two, on a copy. `features` and `labels` are for each of `examples.posts`."""
        network, ngram_model, tables = copy.deepcopy(self.network), None, {}
        if network:
            _fine_tune(network, spec, examples[_for_backbone(examples, features)], labels)
        with_text = examples.owners[examples.shown & TEXT > 0]
        if spec.ngrams and len(with_text):
            seed = int(torch.randint(2**31, ()))
            ngram_model = NgramModel.fit_to_keywords(
                features.grams, labels, with_text, categories, seed
            )
        if features.known:
            tables["times"] = fit_times(
                features.time_slots[examples.owners], labels[examples.owners], categories
            )
            for side, rows, vectors in _probed(examples, features.known):
                centre, own = vectors.mean(axis=0), labels[examples.owners[rows]]
                weights = fit_softmax(unit(vectors - centre), own, categories, PROBE_PENALTY[side])
                tables |= {f"{side}_centre": centre, f"{side}_weights": weights}
        return replace(self, network=network, ngram_model=ngram_model, tables=tables)

    @torch.inference_mode()
    def scores(self, examples: Examples, features: Features, categories: int) -> Floats:
        scores = np.zeros((len(examples), SCORERS, categories), np.float32)
        seen = np.flatnonzero(_for_backbone(examples, features))
        by_length = seen[np.argsort(examples.lengths()[seen], kind="stable")]  # Less padding.
        for first in range(0, len(seen), PREDICTION_BATCH):
            rows = by_length[first : first + PREDICTION_BATCH]
            if self.names:
                whole = examples[rows].batch(torch.device("cpu"), parts=False)
                text, photo = whole.text.whole.numpy(), whole.photo.whole.numpy()
                scores[rows, NAMES_IN_TEXT] = self.names.logits(text, TEXT_SCALE)
                scores[rows, NAMES_IN_PHOTO] = self.names.logits(photo, PHOTO_SCALE)
            if self.network:
                batch = examples[rows].batch(self.network.device)
                scores[rows, NETWORK] = self.network(batch).cpu().numpy()
        has_text, owners = examples.shown & TEXT > 0, examples.owners
        if self.ngram_model:
            vectors = self.ngram_model.vocabulary.vectors(features.grams)[owners[has_text]]
            scores[has_text, NGRAMS] = 2 * self.ngram_model.scores(vectors)
        if known := features.known:
            scores[:, NAMES_IN_TEXT] *= 1 - known.elsewhere[owners, None]
            scores[has_text, CLUES] = known.text[owners[has_text]]
            scores[:, PLACE], scores[:, GEOTAG] = known.place[owners], known.geotag[owners]
            if "times" in self.tables:
                scores[:, TIME] = self.tables["times"][features.time_slots[owners]]
            for side, shown, vectors in _probed(examples, known):
                if (weights := self.tables.get(f"{side}_weights")) is not None:
                    centred = unit(vectors - self.tables[f"{side}_centre"])
                    scorer = TEXT_PROBE if side == "text" else PHOTO_PROBE
                    scores[shown, scorer] = ridge_scores(weights, centred)
        return scores

    def arrays(self) -> Arrays:
        weights = self.network.state_dict() if self.network else {}
        return {
            **prefixed("names", self.names._asdict() if self.names else {}),
            **prefixed("network", {name: value.cpu().numpy() for name, value in weights.items()}),
            **prefixed("ngrams", self.ngram_model.arrays() if self.ngram_model else {}),
            **prefixed("tables", self.tables),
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
            under("tables", arrays),
        )


def _for_backbone(examples: Examples, features: Features) -> Bools:
    return np.asarray((examples.shown & PHOTO > 0) | (features.known is None))


def _probed(examples: Examples, known: Known) -> Iterator[tuple[str, Ints, Floats]]:
    """For text and for photos, the examples that show one, and its vectors."""
    rows = np.flatnonzero((examples.shown & TEXT > 0) & (known.sentences.shape[1] > 0))
    if len(rows):
        owners = examples.owners[rows]
        yield (
            "text",
            rows,
            np.hstack([known.sentences[owners], TAG_WEIGHT * unit(examples.tags[owners])]),
        )
    if len(rows := np.flatnonzero(examples.shown & PHOTO)):
        yield "photo", rows, examples[rows].photos()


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
