"""What a name suggests before any label is seen."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from placekind.arrays import Arrays, Floats, prefixed, under, unit
from placekind.encoders.ngrams import MAX_NAME_LENGTH, Characters, ngrams, prepare
from placekind.encoders.phrases import find_phrases, phrase_hashes
from placekind.encoders.tfidf import Vocabulary
from placekind.knowledge.lexicon import Embed, Lexicon
from placekind.learning.ngram_model import SCORE, NgramModel

# Each kind of evidence in logits. Chosen on six cities, so that the probabilities are about honest.
WEIGHTS = {
    "commonness": 0.4,
    "ngrams": 0.9,
    "brand": 2.8,
    "brand first": 1.5,
    "title": 2.6,
    "name": 2.6,
    "word": 2.0,
    "term": 1.3,
    "typical meaning": 3.5,
    "nearest meaning": 2.8,
}
PHRASE_KINDS = ("brand", "title", "name", "word", "term")
# Without a text model, the other evidence has to say all that there is to say.
WITHOUT_MEANING = 1.4
NAMES_SAMPLED, MIN_NAMES = 5_000, 50


@dataclass(frozen=True)
class Prior:
    """It reads names and never a label, so its answers for the training places are honest."""

    spelling: NgramModel  # Learned from the terms, and from every country's brands.
    tables: Arrays
    embed: Embed | None

    @classmethod
    def fit(cls, categories: list[str], names: pl.Series, embed: Embed | None) -> Self:
        names = names.filter(names != "").str.head(MAX_NAME_LENGTH).sort()
        names = names.gather_every(len(names) // NAMES_SAMPLED + 1)
        texts, commonness = Lexicon.of(categories, names, embed)
        grams, labels = (
            ngrams(prepare(texts["text"], MAX_NAME_LENGTH)),
            texts["category"].to_numpy(),
        )
        vocabulary, every = Vocabulary.of(grams), np.arange(len(texts))
        spelling = NgramModel.fit(
            vocabulary,
            vocabulary.vectors(grams),
            labels.astype(np.int64),
            every,
            len(categories),
            0,
        )
        tables = {"commonness": commonness, **_phrase_tables(texts, len(categories))}
        return cls(
            spelling, tables | (_meaning_tables(texts, names, embed) if embed else {}), embed
        )

    def evidence(self, names: pl.Series, characters: Characters) -> Arrays:
        """Each is [places, categories]."""
        tables, vectors = self.tables, self.spelling.vocabulary.vectors(ngrams(characters))
        found = {
            "ngrams": self.spelling.scores(vectors)[:, SCORE],
            **self._phrases(names, characters),
        }
        if self.embed:
            meanings = unit(self.embed(names.to_list()) - tables["centre"])
            found["typical meaning"] = meanings @ tables["typical"].T
            similarity = meanings @ tables["meanings"].T.astype(np.float32)
            found["nearest meaning"] = np.maximum.reduceat(similarity, tables["firsts"], axis=1)
        has_name = (names != "").to_numpy()[:, None]
        found = {kind: scores * has_name for kind, scores in found.items()}
        return found | {"commonness": np.log(tables["commonness"])[None]}

    def logits(self, names: pl.Series, characters: Characters) -> Floats:
        total = sum(
            WEIGHTS[kind] * scores for kind, scores in self.evidence(names, characters).items()
        )
        return np.asarray(total * (1 if self.embed else WITHOUT_MEANING), np.float32)

    def _phrases(self, names: pl.Series, characters: Characters) -> Arrays:
        """A brand counts by how much of the name it is. Other phrases count wherever they stand."""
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

    def arrays(self) -> Arrays:
        return prefixed("spelling", self.spelling.arrays()) | prefixed("tables", self.tables)

    @classmethod
    def from_arrays(cls, arrays: Arrays, embed: Embed | None) -> Self:
        return cls(
            NgramModel.from_arrays(under("spelling", arrays)), under("tables", arrays), embed
        )


def _phrase_tables(texts: pl.DataFrame, categories: int) -> Arrays:
    """A sparse table of phrases by kind and category. One that many categories have counts less."""
    texts = texts.filter(pl.col("kind").is_in(PHRASE_KINDS), pl.col("text").str.len_chars() > 1)
    texts = texts.with_columns(phrase=phrase_hashes(prepare(texts["text"], MAX_NAME_LENGTH)))
    texts = texts.filter(pl.struct("phrase", "category").is_first_distinct())
    kinds = texts["kind"].cast(pl.Enum(PHRASE_KINDS)).to_physical().to_numpy().astype(np.int64)
    phrases, rows, holders = np.unique(texts["phrase"], return_inverse=True, return_counts=True)
    cells = rows, kinds * categories + texts["category"].to_numpy()
    table = csr_array((holders[rows] ** -0.5, cells), dtype=np.float32)
    parts = {"shares": table.data, "columns": table.indices, "starts": table.indptr}
    return {"phrases": phrases, **parts}


def _meaning_tables(texts: pl.DataFrame, names: pl.Series, embed: Embed) -> Arrays:
    """Names and terms each have their own centre, since the two differ in style."""
    texts = texts.filter(~pl.col("kind").is_in(["brand", "foreign"]))
    vectors = embed(texts["text"].to_list())
    meanings, firsts = unit(vectors - vectors.mean(axis=0)), (texts["kind"] == "title").arg_true()
    weights = np.where(texts["kind"].is_in(["title", "name"]), 3, 1).astype(np.float32)
    return {
        "centre": (embed(names.to_list()) if len(names) >= MIN_NAMES else vectors).mean(axis=0),
        "typical": unit(np.add.reduceat(meanings * weights[:, None], firsts.to_numpy())),
        "meanings": meanings.astype(np.float16),
        "firsts": firsts.to_numpy().astype(np.int64),
    }
