"""The prior that models of format 1 hold, from OpenStreetMap's terms. No new model has one."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from placekind.arrays import Arrays, Floats, prefixed, under, unit
from placekind.encoders.ngrams import Characters, ngrams
from placekind.encoders.phrases import find_phrases
from placekind.knowledge.senses import Embed
from placekind.learning.ngram_model import NgramModel

# Each kind of evidence in logits.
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


@dataclass(frozen=True)
class TermsPrior:
    spelling: NgramModel  # Learned from the terms, and from every country's brands.
    tables: Arrays
    embed: Embed | None

    def evidence(self, names: pl.Series, characters: Characters) -> Arrays:
        """Each is [places, categories]."""
        tables, vectors = self.tables, self.spelling.vocabulary.vectors(ngrams(characters))
        found = {
            "ngrams": self.spelling.scores(vectors),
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
