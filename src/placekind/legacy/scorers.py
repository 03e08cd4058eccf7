"""The scorers that only saved models have. They predict, and never learn."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from placekind.arrays import Array, Arrays, Bools, Floats, Ints, Rows, under, unit
from placekind.encoders.characters import MAX_NAME_LENGTH, Characters
from placekind.encoders.phrases import find_phrases
from placekind.kernels.ranking import highest
from placekind.knowledge.prior import PriorScores
from placekind.learning.linear import linear_scores
from placekind.learning.ngram_model import NgramModel
from placekind.learning.probabilities import Probabilities
from placekind.learning.softmax import log_softmax, softmax
from placekind.places.context import RunContext
from placekind.places.data import Places
from placekind.places.nearby import Labelled
from placekind.places.scorers.base import DenseScorer, Scorer, Scores
from placekind.places.scorers.name import NameScorer
from placekind.places.scorers.neighbours import NeighbourScorer

SIMILAR_NAMES, SHARPNESS, ROWS_PER_BATCH = 32, (2, 6), 512
MAX_ITEMS, MIN_LOG_PROBABILITY = 40, -9.0  # Of the networks that read a name.
PHRASE_KINDS = ("brand", "title", "name", "word", "term")


def retired(*arguments: Any, **keywords: Any) -> NoReturn:
    raise TypeError("No method trains this any more.")


def dense_layer(layers: Arrays, name: str, inputs: Floats) -> Floats:
    """Apply a linear layer that PyTorch saved."""
    return np.asarray(inputs @ layers[f"{name}.weight"].T + layers.get(f"{name}.bias", 0))


class RetiredScorer(Scorer):
    score_count, trainer = 1, retired

    def arrays(self) -> Arrays:
        return self._saved

    def restore(self, arrays: Arrays) -> None:
        self._saved = arrays


class NameView(NameScorer):
    """Scores a name as today, and also counts its capitals."""

    def score(self, places: Places) -> Scores:
        scores, names = super().score(places), places.names.str.head(MAX_NAME_LENGTH)
        capitals = np.log1p(names.str.count_matches(r"\p{Lu}").to_numpy(), dtype=np.float32) - 0.5
        return scores._replace(features=[*scores.features, capitals[:, None]])


class NeighbourView(NeighbourScorer):
    """Only finds the neighbours, since the attention over them was part of the network."""

    def score(self, places: Places) -> Scores:
        near, similarity = self.look_around(places)
        nothing = Scores.dense(np.zeros((0, len(places), self.categories)), [], near.is_usual)
        return nothing._replace(features=[near.labels.astype(np.float32), near.metres, similarity])


class TokenView(RetiredScorer):
    """Scores by small networks over a name's tokens. Each unit reports its strongest response."""

    def score(self, places: Places) -> Scores:
        items, starts, lengths = self._sequences(places)
        scores = np.zeros((1, len(places), self.categories), np.float32)
        networks = [under(str(n), self._saved) for n in range(self._saved["models"].item())]
        named = np.flatnonzero(places.has_name)
        named = named[np.argsort(lengths[named])]  # Less padding.
        for first in range(0, len(named), ROWS_PER_BATCH):
            rows = named[first : first + ROWS_PER_BATCH]
            steps = np.arange(min(lengths[rows].max(), MAX_ITEMS))
            is_real = steps < lengths[rows, None]
            padded = items[(starts[rows, None] + steps) * is_real]
            for layers in networks:
                responses = dense_layer(layers, "detect", self._vectors(layers, padded, is_real))
                strongest = responses.max(axis=1, where=is_real[..., None], initial=0)
                logs = log_softmax(dense_layer(layers, "head.2", strongest))
                scores[0, rows] += (logs - MIN_LOG_PROBABILITY).clip(min=0) / 3 / len(networks)
        return Scores.dense(scores, [0], places.has_name)

    def _sequences(self, places: Places) -> tuple[Array, Ints, Ints]:
        """Give all the names' items, and each name's start and length among them."""
        tokens = self.context.backbones.bert.tokens(places.names.to_list(), MAX_ITEMS)
        starts, lengths = MAX_ITEMS * np.arange(len(places)), tokens.any(axis=2).sum(axis=1)
        return tokens.reshape(-1, tokens.shape[2]), starts, lengths

    def _vectors(self, layers: Arrays, items: Array, is_real: Bools) -> Floats:
        return items.astype(np.float32)


class CharacterView(TokenView):
    """Scores by the same networks over each window of three characters."""

    def _sequences(self, places: Places) -> tuple[Array, Ints, Ints]:
        codes, starts = places.characters
        return codes.astype(np.int64), starts[:-1], np.diff(starts)

    def _vectors(self, layers: Arrays, items: Array, is_real: Bools) -> Floats:
        table = layers["embed.weight"]  # Row 0 is padding, and row 1 a hidden character.
        slots = np.pad((items % (len(table) - 2) + 2) * is_real, ((0, 0), (1, 1)))
        return sliding_window_view(table[slots], 3, axis=1).reshape(*items.shape, -1)


class MeaningScorer(DenseScorer[Floats]):
    """Scores by a linear model, by likeness to each category's name, and by similar names."""

    score_count, vote, _learn = 2 + len(SHARPNESS), "meaning", retired

    def arrays(self) -> Arrays:
        return super().arrays() | {"backbone": self.context.backbones.bert.checkpoint.fingerprint}

    def restore(self, arrays: Arrays) -> None:
        self.context.backbones.bert.checkpoint.check(arrays["backbone"])
        super().restore(arrays)

    def _inputs(self, places: Places) -> tuple[Floats, Bools]:
        means = self.context.backbones.bert.means(places.names.to_list())
        return means.astype(np.float32), places.has_name

    def _predict(self, model: Arrays, inputs: Floats, rows: Ints) -> Sequence[Floats]:
        centred = inputs[rows] - model["centre"]
        vectors = unit(centred @ model["axes"])
        scores = [
            4 * linear_scores(model["ridge"], vectors),
            4 * unit(centred) @ model["named"].T,
        ]
        remembered = model["known"].astype(np.float32)
        sums = np.zeros((len(SHARPNESS), len(rows), self.categories), np.float32)
        for first in range(0, len(rows), ROWS_PER_BATCH):
            products = vectors[first : first + ROWS_PER_BATCH] @ remembered.T
            similar = highest(products, SIMILAR_NAMES)
            similarity = np.take_along_axis(products, similar, axis=1).clip(min=0)
            cells = first + np.arange(len(similar))[:, None], model["labels"][similar]
            for totals, power in zip(sums, SHARPNESS, strict=True):
                np.add.at(totals, cells, similarity**power)
        return [*scores, *np.sqrt(sums)]


class DistrictScorer(RetiredScorer):
    """Scores by the categories of the few hundred nearest places."""

    def __init__(self, context: RunContext, *, size: int = 256, radius: float = 2_000.0) -> None:
        super().__init__(context)
        self.size, self.radius = size, radius

    def score(self, places: Places) -> Scores:
        near = self._labelled.near(places.points, self.size, self.radius)
        weights = np.exp(-2 * near.metres / near.metres[:, -1:].clip(min=1)) * (near.rows >= 0)
        cells = np.arange(len(places))[:, None] * self.categories + near.labels.clip(min=0)
        found = np.bincount(cells.ravel(), weights.ravel(), len(places) * self.categories)
        scores = np.log1p(found, dtype=np.float32).reshape(1, len(places), self.categories) / 2
        return Scores.dense(scores, [0.4], near.is_usual)

    def restore(self, arrays: Arrays) -> None:
        self._saved, self._labelled = arrays, Labelled(arrays)


class TermsScorer(RetiredScorer):
    """Scores with no labels as format 1 did: by OpenStreetMap's terms, and no world model."""

    def score(self, places: Places) -> Scores:
        weights = self.context.fitted["terms"]
        logits = sum(weights[kind] * scores for kind, scores in self._evidence(places).items())
        if "backbone" not in self._saved:  # The other evidence then has to say all there is to say.
            logits *= weights["without meaning"]
        nothing, ones = np.zeros(len(places), np.float32), np.ones(self.categories)
        shares = Probabilities(softmax(np.asarray(logits, np.float32)))
        no_kinds = Rows.of(nothing[:, None][:, :0])
        prior = PriorScores(shares, shares, no_kinds, nothing, nothing, nothing > 0, ones, 1)
        return Scores.of_prior(prior, places.has_name)

    def restore(self, arrays: Arrays) -> None:
        if "backbone" in arrays:
            self.context.backbones.bert.checkpoint.check(arrays["backbone"])
        self._saved, self.tables = arrays, under("tables", arrays)
        self._spelling = NgramModel.from_arrays(under("spelling", arrays))

    def _evidence(self, places: Places) -> Arrays:
        """Give each kind of evidence, as [places, categories]."""
        tables, vectors = self.tables, self._spelling.vocabulary.rows(places.ngrams)
        found = self._phrases(places.names, places.characters)
        found["ngrams"] = self._spelling.scores(vectors)
        if "backbone" in self._saved:
            means = self.context.backbones.bert.means(places.names.to_list()).astype(np.float32)
            meanings = unit(means - tables["centre"])
            found["typical meaning"] = meanings @ tables["typical"].T
            similarity = meanings @ tables["meanings"].T.astype(np.float32)
            found["nearest meaning"] = np.maximum.reduceat(similarity, tables["firsts"], axis=1)
        found = {kind: scores * places.has_name[:, None] for kind, scores in found.items()}
        return found | {"commonness": np.log(tables["commonness"])[None]}

    def _phrases(self, names: pl.Series, characters: Characters) -> Arrays:
        """A brand counts by how much of the name it is. Other phrases count wherever they stand."""
        from scipy.sparse import csr_array  # Every saved model imports this module.

        tables, count = self.tables, len(self.tables["commonness"])
        texts, phrases, cover, is_first = find_phrases(characters, tables["phrases"])
        parts = tables["shares"], tables["columns"], tables["starts"]
        entries = csr_array(parts, (len(tables["phrases"]), len(PHRASE_KINDS) * count))[phrases]
        match, column = entries.tocoo().coords
        kind, category = np.divmod(column, count)
        shares = entries.data * np.where(kind == 0, cover[match], 1)
        scores = np.zeros((len(PHRASE_KINDS) + 1, len(names), count), np.float32)
        np.maximum.at(scores, (kind, texts[match], category), shares)
        np.maximum.at(scores[-1], (texts[match], category), shares * (kind == 0) * is_first[match])
        return dict(zip([*PHRASE_KINDS, "brand first"], scores, strict=True))
