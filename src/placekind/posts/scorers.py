"""The scorers of posts. Each reads one kind of evidence, and `SCORERS` lists them by name."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import polars as pl
import torch
from torch import Tensor

from placekind.arrays import Arrays, Floats, Ints, unit
from placekind.encoders.ngrams import Ngrams
from placekind.fitted import Numbers
from placekind.knowledge.world import REACH
from placekind.learning.device import seeded, to_arrays, to_tensors
from placekind.learning.folds import mask_at_random
from placekind.learning.linear import fit_softmax, linear_scores
from placekind.learning.ngram_model import NgramModel
from placekind.learning.training import train
from placekind.posts import features
from placekind.posts.features import BOTH, MODES, NEITHER, PHOTO, TEXT, PostEncoder, Posts, has
from placekind.posts.geotags import geotags
from placekind.posts.network import Batch, JointSpace, Modality, PostNetwork
from placekind.posts.text import tagged_places, text_ngrams

MODALITY_DROPOUT = 0.15
MIN_STEPS, MAX_EPOCHS = 100, 30  # A few labels make few batches, so they get more epochs.
PREDICTION_BATCH = 64
TIME_SLOTS = 48


@dataclass(frozen=True)
class PostScorer(ABC):
    """A scorer that needs labels has a `_learn`, and says nothing until it has `learned`."""

    encoder: PostEncoder
    side: int  # The input that it reads, if that is the text or the photo.
    learned: Arrays
    needs_labels: ClassVar[bool] = False
    uses_backbone: ClassVar[bool] = False

    @abstractmethod
    def _logits(self, posts: Posts) -> Floats:
        """Score posts that have what it `needs`, as [posts, categories] or for each mode."""

    def _learn(self, posts: Posts, labels: Ints, rows: Ints) -> Arrays:
        raise NotImplementedError

    @property
    def needs(self) -> int:
        """The inputs that a post must have. Where there are clues, they alone read a lone text."""
        needs_photo = self.uses_backbone and self.encoder.spec.reads_clues
        return self.side | PHOTO if needs_photo else self.side

    @property
    def categories(self) -> int:
        return len(self.encoder.taxonomy.categories)

    @property
    def numbers(self) -> Numbers:
        return self.encoder.fitted["post_scorers"]

    def pretrained(self, posts: Posts, labelled: Ints) -> Self:
        """Learn what every fold may share, since it needs no labels, in a copy."""
        return self

    def trained(self, posts: Posts, labels: Ints, rows: Ints) -> Self:
        """Learn from the labels of these `rows` alone, in a copy."""
        rows = rows[has(posts.modes[rows], self.needs)]
        if self.needs_labels and len(rows):
            return replace(self, learned=self._learn(posts, labels, rows))
        return self

    def score(self, posts: Posts) -> Floats:
        """Give the logits for each of `MODES`, [posts, modes, categories], or 0 for no input."""
        logits = np.zeros((len(posts), len(MODES), self.categories), np.float32)
        rows = np.flatnonzero(has(posts.modes, self.needs))
        if len(rows) and (self.learned or not self.needs_labels):
            found = self._logits(posts[rows]).reshape(len(rows), -1, self.categories)
            logits[rows] = found * has(MODES, self.needs)[:, None]
        return logits

    def arrays(self) -> Arrays:
        return self.learned


class NamesScorer(PostScorer):
    """Scores a text or a photo by its likeness to the categories' names."""

    uses_backbone = True

    def _logits(self, posts: Posts) -> Floats:
        if self.side == PHOTO:
            return self.encoder.names.logits(posts.wholes(PHOTO), self.numbers["photo_scale"])
        logits = self.encoder.names.logits(posts.wholes(TEXT), self.numbers["text_scale"])
        return logits * (1 - posts.elsewhere[:, None])


class CluesScorer(PostScorer):
    """Scores a text by its likeness to example posts, and by its telling words."""

    def _logits(self, posts: Posts) -> Floats:
        return posts.clue_logits


class TaggedPlaceScorer(PostScorer):
    """Scores the tagged place's name, by the world model and as a text."""

    def _logits(self, posts: Posts) -> Floats:
        names, numbers = tagged_places(posts.rows), self.encoder.fitted["tagged_place"]
        logits = np.zeros((len(posts), self.categories))
        if len(rows := (names != "").arg_true().to_numpy()):
            clues, world = self.encoder.clues, self.encoder.backbones.world
            kinds = world.probabilities(names[rows], geotags(posts.rows)[rows], REACH)
            shares = kinds @ clues.arrays["kind_shares"]
            rest = (1 - shares.sum(axis=1, keepdims=True)).clip(min=0) + numbers["min_probability"]
            logits[rows] = numbers["by_world"] * np.log(shares + rest / self.categories)
            logits[rows] += numbers["as_text"] * clues.read(names[rows].str.to_lowercase()).logits
        return np.asarray(logits - logits.mean(axis=1, keepdims=True))


class GeotagScorer(PostScorer):
    """Scores by how much commoner each category is around the geotag than on the whole map."""

    def _logits(self, posts: Posts) -> Floats:
        if "lon" not in posts.rows.columns or not self.encoder.backbones.map:
            return np.zeros((len(posts), self.categories))
        numbers = self.encoder.fitted["geotags"]
        return self.encoder.backbones.map.logits(geotags(posts.rows), self._mapped, numbers)

    @cached_property
    def _mapped(self) -> Floats:
        assert self.encoder.backbones.map
        return self.encoder.backbones.map.categories(self.encoder.clues.arrays["kind_shares"])


class NgramScorer(PostScorer):
    """Scores a text by an SVM on its n-grams, which learns words that no backbone has met."""

    needs_labels = True

    def _learn(self, posts: Posts, labels: Ints, rows: Ints) -> Arrays:
        ngrams, seed = self._ngrams(posts), int(torch.randint(2**31, ()))
        return NgramModel.fit_to_keywords(ngrams, labels, rows, self.categories, seed).arrays()

    def _logits(self, posts: Posts) -> Floats:
        return 2 * self._model.scores(self._model.vocabulary.rows(self._ngrams(posts)))

    @cached_property
    def _model(self) -> NgramModel:
        return NgramModel.from_arrays(self.learned)

    def _ngrams(self, posts: Posts) -> Ngrams:
        return text_ngrams(posts.rows["text"] + " " + posts.rows["tags"].list.join(" "))


class ProbeScorer(PostScorer):
    """Scores by a logistic regression on the embedding of the sentence, or of the photo."""

    needs_labels = True

    def _learn(self, posts: Posts, labels: Ints, rows: Ints) -> Arrays:
        penalty = self.numbers["text_penalty" if self.side == TEXT else "photo_penalty"]
        vectors = self._vectors(posts[rows])
        centre = vectors.mean(axis=0)
        weights = fit_softmax(unit(vectors - centre), labels[rows], self.categories, penalty)
        return {"centre": centre, "weights": weights}

    def _logits(self, posts: Posts) -> Floats:
        centred = unit(self._vectors(posts) - self.learned["centre"])
        return linear_scores(self.learned["weights"], centred)

    def _vectors(self, posts: Posts) -> Floats:
        if self.side == PHOTO:
            return posts.wholes(PHOTO)
        return np.hstack([posts.sentences, self.numbers["tag_weight"] * posts.tags])


class TimeScorer(PostScorer):
    """Scores by how much commoner than usual each category is at the post's hour."""

    needs_labels = True

    def _learn(self, posts: Posts, labels: Ints, rows: Ints) -> Arrays:
        slots, prior_posts = self._slots(posts.rows)[rows], self.numbers["time_smoothing"]
        counts = np.zeros((TIME_SLOTS, self.categories))
        np.add.at(counts, (slots[slots >= 0], labels[rows][slots >= 0]), 1)
        days = counts.reshape(2, 24, self.categories)  # Smoothed over hours, and over the two days.
        days = (2 * days + np.roll(days, 1, axis=1) + np.roll(days, -1, axis=1)) / 4
        counts = (4 * days + days[::-1]).reshape(TIME_SLOTS, self.categories) / 5
        usual = (counts.sum(axis=1, keepdims=True) + 1) / (counts.sum() + TIME_SLOTS)
        ratios = (counts + prior_posts * usual) / (counts.sum(axis=0) + prior_posts) / usual
        # A last row of zeros serves the posts that have no time.
        return {"logits": np.pad(np.log(ratios), ((0, 1), (0, 0))).astype(np.float32)}

    def _logits(self, posts: Posts) -> Floats:
        return np.asarray(self.learned["logits"][self._slots(posts.rows)])

    def _slots(self, rows: pl.DataFrame) -> Ints:
        """Number the hours of a weekday from 0, and those of a weekend from 24. No time is -1."""
        if "time" not in rows.columns:
            return np.full(len(rows), -1)
        times = rows["time"].dt
        slots = times.hour().cast(int) + 24 * (times.weekday() > 5).cast(int)
        return slots.fill_null(-1).to_numpy()


class NetworkScorer(PostScorer):
    """Scores by the method's network, such as CoVLA. What it has `learned` are the weights."""

    needs_labels = uses_backbone = True

    @cached_property
    def network(self) -> PostNetwork:
        return self._with_learned_weights()

    def pretrained(self, posts: Posts, labelled: Ints) -> Self:
        """Draw the first weights, and run the paper's stage one."""
        if not has(posts.modes[labelled], self.needs).any():
            return self
        photos = [photo for photo in posts.photos if photo is not None and len(photo) > 1]
        regions = [photo[1:].mean(axis=0, dtype=np.float32) for photo in photos]
        samples = [*posts.wholes(TEXT)], [photo[0] for photo in photos], regions
        nothing = [np.zeros(self._widths[0])]
        centre = [np.mean(vectors or nothing, axis=0, dtype=np.float32) for vectors in samples]
        network, paired = self._new_network(np.array(centre)), np.flatnonzero(posts.modes == BOTH)

        def loss(rows: Ints) -> Tensor:
            return network.pretraining_loss(self._batch(posts[rows], posts.modes[rows]))

        if (schedule := self.encoder.spec.pretraining) and len(paired) > 1:
            train(network, loss, paired, schedule, "Aligning text and photos")
        return replace(self, learned=to_arrays(network.state_dict()))

    def _learn(self, posts: Posts, labels: Ints, rows: Ints) -> Arrays:
        """Run the paper's stage two. Text or photo is hidden at random, but never both."""
        network, schedule = self._with_learned_weights(), self.encoder.spec.schedule

        def loss(batch: Ints) -> Tensor:
            rng = np.random.default_rng(int(torch.randint(2**31, ())))
            shares = dict.fromkeys([TEXT, PHOTO], MODALITY_DROPOUT)
            modes = mask_at_random(posts.modes[batch], shares, rng)
            inputs = self._batch(posts[batch], np.where(modes, modes, posts.modes[batch]))
            return network.loss(inputs, torch.from_numpy(labels[batch]).to(inputs.tags.device))

        enough = math.ceil(MIN_STEPS / math.ceil(len(rows) / schedule.batch_size))
        schedule = replace(schedule, epochs=max(schedule.epochs, min(enough, MAX_EPOCHS)))
        train(network, loss, rows, schedule, "Learning from labels", _lengths(posts)[rows])
        return to_arrays(network.state_dict())

    @torch.inference_mode()
    def _logits(self, posts: Posts) -> Floats:
        logits = np.zeros((len(posts), len(MODES), self.categories), np.float32)
        cells = np.argwhere(features.variants(posts.modes) & has(MODES, self.needs))
        lengths = _lengths(posts)[cells[:, 0]] * has(cells[:, 1], TEXT)
        cells = cells[np.argsort(lengths, kind="stable")]  # Less padding.
        for first in range(0, len(cells), PREDICTION_BATCH):
            rows, modes = cells[first : first + PREDICTION_BATCH].T
            logits[rows, modes] = self.network(self._batch(posts[rows], modes)).cpu()
        return logits

    def _batch(self, posts: Posts, modes: Ints) -> Batch:
        """Show each post in a mode. Tags belong to the text, so they are hidden with it."""
        device = self.encoder.backbones.device
        texts, photos, has_text = posts.texts.copy(), posts.photos.copy(), has(modes, TEXT)
        texts[~has_text], photos[~has(modes, PHOTO)] = None, None
        text, photo = map(Modality.of, (texts, photos), self._widths, (device, device))
        return Batch(text, photo, torch.from_numpy(posts.tags * has_text[:, None]).to(device))

    @property
    def _widths(self) -> tuple[int, int]:
        width = self.encoder.names.vectors.shape[1]
        return width, self.encoder.backbones.photos.width or width

    def _new_network(self, centre: Floats) -> PostNetwork:
        assert self.encoder.spec.network
        names = torch.tensor(self.encoder.names.means())
        space = JointSpace(names, torch.tensor(centre), self._widths[1])
        network: PostNetwork = self.encoder.spec.network.build(space)
        return network.to(self.encoder.backbones.device)

    def _with_learned_weights(self) -> PostNetwork:
        device = self.encoder.backbones.device
        with seeded(0, device):  # Building a network draws random numbers.
            network = self._new_network(np.zeros((3, self._widths[0]), np.float32))
        network.load_state_dict(to_tensors(self.learned, device))
        return network.eval()


def _lengths(posts: Posts) -> Ints:
    return np.array([0 if text is None else len(text) for text in posts.texts], np.int64)


SCORERS: dict[str, tuple[type[PostScorer], int]] = {
    "text_names": (NamesScorer, TEXT),
    "photo_names": (NamesScorer, PHOTO),
    "network": (NetworkScorer, NEITHER),
    "ngrams": (NgramScorer, TEXT),
    "clues": (CluesScorer, TEXT),
    "place": (TaggedPlaceScorer, NEITHER),
    "geotag": (GeotagScorer, NEITHER),
    "time": (TimeScorer, NEITHER),
    "text_probe": (ProbeScorer, TEXT),
    "photo_probe": (ProbeScorer, PHOTO),
}
