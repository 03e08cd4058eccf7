"""What models of format 1 know without labels: OpenStreetMap's terms, and no world model."""

import numpy as np
import polars as pl

from placekind.arrays import Arrays, Rows, under, unit
from placekind.encoders.ngrams import Characters
from placekind.encoders.phrases import find_phrases
from placekind.knowledge.prior import PriorScores
from placekind.learning.ngram_model import NgramModel
from placekind.learning.softmax import softmax
from placekind.legacy.scorers import RetiredScorer
from placekind.places.data import Places
from placekind.places.scorers.base import Scores

PHRASE_KINDS = ("brand", "title", "name", "word", "term")


class TermsScorer(RetiredScorer):
    def score(self, places: Places) -> Scores:
        weights = self.context.fitted["terms"]
        logits = sum(weights[kind] * scores for kind, scores in self._evidence(places).items())
        if "backbone" not in self._saved:  # The other evidence then has to say all there is to say.
            logits *= weights["without meaning"]
        nothing, ones = np.zeros(len(places), np.float32), np.ones(self.categories)
        shares, no_kinds = softmax(np.asarray(logits, np.float32)), Rows.of(nothing[:, None][:, :0])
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
