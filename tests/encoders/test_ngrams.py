import unicodedata
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from placekind.encoders import ngrams as n
from placekind.encoders.characters import folded, prepare
from placekind.encoders.tfidf import Vocabulary


def grams(*texts):
    return n.ngrams(prepare(pl.Series(texts, dtype=pl.String), 200))


def count_by_kind(text):
    return np.bincount(grams(text).hashes & n.KIND_MASK, minlength=5).tolist()


def test_ngrams_of_a_small_case():
    # " bar ": 4 + 3 + 2 + 1 windows, the endings "ar" and "bar", one word, the whole; "(x": 1.
    assert count_by_kind("Bar (x)") == [10, 2, 1, 1, 1]
    # A Han character counts twice: " 药", " 药店", "药", "药店", "药店 ", "店", "店 ".
    assert count_by_kind("药店") == [7, 2, 1, 1, 0]
    # Repeats count once: " a", "aa", "a ", and so on for each length.
    assert count_by_kind("a" * 50)[n.INNER] == 12


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Café", unicodedata.normalize("NFD", "CAFÉ")),
        ("ＫＴＶ（东）", "ktv(东)"),
        ("Joe’s 24", "Joe's 77"),
    ],
)
def test_ways_to_type_one_name_give_the_same_ngrams(one, other):
    assert grams(one).hashes.tolist() == grams(other).hashes.tolist()


@given(st.lists(st.text(max_size=300), min_size=1, max_size=5))
def test_any_text_has_a_unit_vector_that_does_not_depend_on_its_batch(texts):
    vocabulary = Vocabulary.of(grams(*texts))
    together = vocabulary.vectors(grams(*texts))
    np.testing.assert_allclose(together.power(2).sum(axis=1), 1, rtol=1e-4)
    assert (together[[-1]] != vocabulary.vectors(grams(texts[-1]))).nnz == 0


TRICKY = st.sampled_from([*"aZ ()ΣΑς\u0323\u0301êệİß한ﬁ㈱（\u00a0\u3000\x1c¨™ﷺ𝚺", "\U0010ffff"])
LETTERS = TRICKY | st.characters(codec="utf-8", categories=["L", "M", "Z", "C"])


@given(st.lists(st.text(LETTERS, max_size=8)), st.integers(1, 12))
def test_folding_by_the_table_is_the_same_as_text_by_text(texts, longest):
    codes, starts = prepare(pl.Series(texts, dtype=pl.String), longest)
    found = ["".join(map(chr, codes[first:stop])) for first, stop in pairwise(starts)]
    assert found == [folded(text, longest) for text in texts]


def test_unknown_ngrams_shorten_the_vector():
    vectors = Vocabulary.of(grams("bakery")).vectors(grams("bakery", "zoo bakery", "寿司"))
    lengths = vectors.power(2).sum(axis=1)
    assert lengths[0] > lengths[1] > lengths[2] == 0


def test_hashes_never_change_because_saved_models_hold_them():
    assert n.fingerprints(pl.Series(["café 药"])).tolist() == [7737741013036451291]
    assert int(np.bitwise_xor.reduce(grams("Café 药店 (7)").hashes)) == 86009888149203567


@given(st.lists(st.sampled_from(["", "Lidl 12", "LIDL 34", "Aldi", "駅", "a (b)"]), max_size=30))
def test_a_repeated_text_is_encoded_once_and_as_it_would_be_alone(texts):
    prepared = prepare(pl.Series(texts, dtype=pl.String), 200)
    every, (distinct, numbers) = n.ngrams(prepared), n.distinct_ngrams(prepared)
    expected, found = (np.split(grams.hashes, grams.starts[1:-1]) for grams in (every, distinct))
    assert all(np.array_equal(found[number], expected[at]) for at, number in enumerate(numbers))
    assert len(distinct.starts) - 1 == len({text[:4].lower() for text in texts})
