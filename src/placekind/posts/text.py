"""Put a post into plain words: hashtags split, emoji named, and its tagged place set apart."""

import math
import re
import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache

import polars as pl

from placekind.encoders.characters import prepare
from placekind.encoders.ngrams import Ngrams, ngrams
from placekind.geo.areas import is_area
from placekind.tables.photos import URL
from placekind.tables.values import UNSPACED

Rank = Callable[[str], int | None]  # Of a word, where common ones come first.

# As Instagram and Swarm write it. With no space it is a mention, and "@ 5pm" is a time.
TAGGED = r"(?:(?:^|\s)@ |📍 ?|^I'm at )([^#@\s\d][^#@\n]{1,79})"
EMOTICON = r"\[\p{Han}{1,4}\]"  # As Chinese sites write theirs.
MAX_NGRAM_LENGTH = 10_000
MAX_LENGTH, MAX_HASHTAG, WORD_COST = 2_000, 40, 3.0
# These emoji show a feeling, and their names would only drown the text.
FEELINGS = re.compile("FACE|HEART|HAND|THUMBS|SIGN|MARK|SYMBOL|SPARKL|STAR|FIRE|MODIFIER|ARROW")


def text_ngrams(texts: pl.Series) -> Ngrams:
    # Unlike a place's name, a post does not keep its lesser parts in brackets.
    return ngrams(prepare(texts.str.replace_all("[(（]", " "), MAX_NGRAM_LENGTH))


def wording(rows: pl.DataFrame) -> pl.Series:
    """Give each post's text or, if it has none, its photo's description or else its tags."""
    tags = rows["tags"].list.join(" ")
    others = rows.get_column("photo_description", default=tags).fill_null(tags)
    return rows["text"].zip_with(rows["text"] != "", others)


def tagged_places(rows: pl.DataFrame) -> pl.Series:
    """Return each post's tagged venue, from its column or its text. A town, or none, is ""."""
    inline = rows["text"].str.replace_all(URL, "").str.extract(TAGGED)
    names = rows.get_column("place", default=inline).fill_null(inline).fill_null("")
    names = names.str.strip_chars(" …")
    return names.replace(list(filter(is_area, names.unique())), "")


def plain_words(rows: pl.DataFrame, rank: Rank) -> pl.Series:
    """Give each post's words in lower case, with its other tags and its photo's description."""
    text = rows["text"].str.head(MAX_LENGTH).str.replace_all(URL, " ").str.replace(TAGGED, " ")
    text = text.str.replace_all(EMOTICON, " ")
    if "photo_description" in rows.columns:
        text = text + " " + rows["photo_description"].fill_null("")
    split = cache(lambda tag: split_hashtag(tag, rank))
    said = []
    for post, tags in zip(text.str.normalize("NFKC"), rows["tags"].to_list(), strict=True):
        post += "".join(f" #{tag}" for tag in tags if tag not in post.casefold())
        post = re.sub(r"#(\w+)", lambda found: f" {split(found[1])} ", re.sub(r"@\w+", " ", post))
        said.append(" ".join(post.replace("#", " ").replace("’", "'").lower().split()))
    return pl.Series(said, dtype=pl.String)


def split_hashtag(tag: str, rank: Rank) -> str:
    """Split a hashtag at its capitals, or else into the fewest and commonest words."""
    parts = re.sub(r"(?<=[a-z])(?=[A-Z\d])|(?<=\d)(?=[A-Za-z])|_", " ", tag).lower().split()
    if len(parts) != 1 or not (tag.isascii() and len(tag) <= MAX_HASHTAG):
        return " ".join(parts)
    [word], best = parts, {0: (0.0, "")}  # The cheapest way to spell each beginning.
    for end in range(1, len(word) + 1):
        ways = []
        for start, (cost, said) in best.items():
            last = word[start:end]
            if (common := rank(last)) is not None and (len(last) > 2 or common < 2_000):
                cost += WORD_COST + math.log(common + 10) + 6 / len(last)
                ways.append((cost, f"{said} {last}"))
        if ways:
            best[end] = min(ways)
    words = best.get(len(word), (0, word))[1].split()
    return " ".join(words) if len(word) >= 3 * len(words) else word


def with_emoji_named(text: str) -> str:
    names = dict.fromkeys(filter(None, map(_emoji_name, text)))
    return " ".join(["".join(c for c in text if not _emoji_name(c)), *names]).strip()


@lru_cache(maxsize=20_000)
def _emoji_name(character: str) -> str:
    name = unicodedata.name(character, "") if unicodedata.category(character) == "So" else ""
    return "" if FEELINGS.search(name) else name.lower()


@cache
def any_of(words: tuple[str, ...]) -> str:
    """Make a pattern for whole words and their plurals. One character alone is too little."""
    kept = pl.Series(sorted(set(words), key=lambda word: (-len(word), word)), dtype=pl.String)
    kept = kept.filter(~kept.str.contains(r"^\w?$"))
    escaped = kept.str.escape_regex()
    is_spaced = ~kept.str.contains(rf"{UNSPACED}|\p{{Hangul}}|^\W")
    spaced = "|".join(escaped.filter(is_spaced))
    whole_words = [rf"\b(?:{spaced})s?\b"] if spaced else []
    return "|".join([*whole_words, *escaped.filter(~is_spaced)]) or r"\b\B"
