"""A model of how the names of a list's categories are spelled, from their tags' terms."""

import numpy as np
import polars as pl

from placekind.encoders.characters import MAX_NAME_LENGTH, prepare
from placekind.encoders.ngrams import ngrams
from placekind.encoders.tfidf import Vocabulary
from placekind.knowledge.tags import Tags
from placekind.knowledge.terms import languages_of, terms
from placekind.learning.ngram_model import NgramModel


def spelling_texts(tags: Tags, titles: pl.Series, examples: pl.DataFrame) -> pl.DataFrame:
    """List each `category`'s `text`s: its title and examples, and its tags' terms and brands."""
    taken = tags.table.filter(pl.col("share") >= 0.5).select("category", concept="tag")
    is_used = (pl.col("kind") == "brand") | pl.col("locale").is_in(languages_of(titles))
    # A finer tag, such as a pizzeria's, goes with its kind unless some category has it.
    concept = pl.col("concept")
    is_taken = concept.is_in(taken["concept"].implode())
    concept = pl.when(is_taken).then(concept).otherwise(concept.str.replace("/.*", ""))
    texts = terms().filter(is_used).with_columns(concept).join(taken, "concept")
    titled = titles.to_frame("text").with_row_index("category").cast({"category": int})
    return pl.concat([titled, examples] * 3 + [texts["category", "text"].unique().sort(pl.all())])


def fit_spelling(texts: pl.DataFrame, categories: int) -> NgramModel:
    grams, labels = ngrams(prepare(texts["text"], MAX_NAME_LENGTH)), texts["category"].to_numpy()
    vocabulary, rows = Vocabulary.of(grams), np.arange(len(texts))
    return NgramModel.fit(vocabulary, vocabulary.rows(grams), labels, rows, categories, 0)
