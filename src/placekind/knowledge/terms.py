"""The table of terms and brands, and which of its languages some texts are in.

`scripts/derive_terms.py` describes its columns. `additions.csv` was written by a language model: it
has words that stand in names, and rough guesses at how common each concept is beside a rare one.
"""

from functools import cache
from pathlib import Path

import polars as pl

from placekind.tables.values import UNSPACED

FOLDER = Path(__file__).parent
PLACE_TAGS = (
    "^((amenity|shop|tourism|leisure|office|craft|healthcare|historic)=[^/]*"
    "|highway=bus_stop|railway=(station|tram_stop))$"
)
# A language is used if its terms account for this share of the words that English does not.
MIN_SHARE_OF_WORDS, MAX_LANGUAGES = 0.025, 4


@cache
def terms() -> pl.DataFrame:
    words = _additions().select("concept", text=pl.col("words").str.split(";")).drop_nulls()
    added = words.explode("text").with_columns(kind=pl.lit("word"), locale=pl.lit("en"))
    return pl.concat([pl.read_parquet(FOLDER / "terms.parquet"), added], how="diagonal")


@cache
def names() -> pl.DataFrame:
    """Give just the concepts' names, which are a fifth of the terms and quicker to load."""
    return pl.scan_parquet(FOLDER / "terms.parquet").filter(kind="name").collect()


@cache
def concepts() -> pl.DataFrame:
    """List each `concept` with its `commonness`, and how many `languages` name it."""
    named = pl.col("locale").filter(pl.col("kind") == "name").n_unique()
    counted = terms().group_by("concept").agg(languages=named).sort("concept")
    joined = counted.join(_additions().drop("words"), "concept", "left", maintain_order="left")
    return joined.with_columns(pl.col("commonness").fill_null(1))


def place_tags() -> list[str]:
    """List OpenStreetMap's categories, spelled as the reader of its files spells them."""
    return concepts().filter(pl.col("concept").str.contains(PLACE_TAGS))["concept"].to_list()


def squashed(texts: pl.Series) -> pl.Series:
    """Spell texts so that "Fast food", "fast_food" and "fastfoods" are the same."""
    letters = folded(texts).str.replace_all(r"[\W_]", "")
    return letters.str.replace(r"(...)s$", "$1").str.replace(r"(..)ie$", "${1}y")


def main_language(texts: pl.Series) -> str:
    """Give the language that has most of the words, with a lead for English."""
    found = _words_by_language().join(_words(texts).explode().to_frame("word").unique(), "word")
    counts = found.group_by("locale").agg(count=pl.len() * (1 + (pl.first("locale") == "en")))
    return str([*counts.sort("count", "locale", descending=True)["locale"], "en"][0])


def languages_of(texts: pl.Series) -> list[str]:
    """List English, and then each language that explains enough of the words that are left."""
    words = _words(texts).explode().drop_nulls().alias("word").value_counts(name="weight")
    words = words.with_columns(pl.col("weight").sqrt())
    least, found = MIN_SHARE_OF_WORDS * float(words["weight"].sum()), ["en"]
    left = _words_by_language().join(words, "word")
    for _ in range(MAX_LANGUAGES):
        left = left.join(left.filter(locale=found[-1]), "word", "anti")
        shares = left.group_by("locale").agg(pl.col("weight").sum().round(3))
        shares = shares.filter(pl.col("weight") >= least).sort("weight", "locale")
        if shares.is_empty():
            break
        found.append(shares["locale"][-1])
    return found


@cache
def _additions() -> pl.DataFrame:
    return pl.read_csv(FOLDER / "additions.csv")


@cache
def _words_by_language() -> pl.DataFrame:
    return names().select("locale", word=_words(names()["text"])).explode("word").unique()


def folded(texts: pl.Series) -> pl.Series:
    """Drop case, accents, and the difference between two Chinese words for a hall."""
    return (
        texts.str.normalize("NFKD")
        .str.to_lowercase()
        .str.replace_all("[\u0300-\u036f]", "")
        .str.replace_many({"ı": "i", "馆": "厅"})
    )


def _words(texts: pl.Series) -> pl.Series:
    return folded(texts).str.extract_all(rf"{UNSPACED}{{2}}|[\w--{UNSPACED}]{{3,}}")
