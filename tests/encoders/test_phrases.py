import numpy as np
import polars as pl
import pytest

from placekind.encoders.characters import prepare
from placekind.encoders.phrases import find_phrases, phrase_hashes

KNOWN = ["car", "car wash", "café", "McDonald's", "K-Mart", "book", "银行", "bar"]


def found(text):
    hashes = phrase_hashes(prepare(pl.Series(KNOWN), 200))
    matches = find_phrases(prepare(pl.Series(["", text]), 200), np.sort(hashes))
    assert set(matches.texts) <= {1}
    return [KNOWN[at] for at in np.argsort(hashes)[matches.phrases]], matches


@pytest.mark.parametrize(
    ("text", "phrases"),
    [
        ("Joe's Car Wash & CAFE", ["car wash", "café"]),
        ("Mcdonalds", ["McDonald's"]),
        ("Kmart", ["K-Mart"]),
        ("Used Books", ["book"]),
        ("中国银行(钟楼支行)", ["银行"]),
        ("Barber Oscar", []),
        ("", []),
    ],
)
def test_whole_words_match_and_the_longest_phrase_wins(text, phrases):
    assert found(text)[0] == phrases


def test_a_match_knows_its_share_of_the_text():
    _, matches = found("Car on a bar")
    np.testing.assert_allclose(matches.cover, [3 / 9, 3 / 9])
    assert matches.is_first.tolist() == [True, False]
