"""Turn cells, as people type them, into clean text, labels and numbers."""

import polars as pl

from placekind.errors import PlacekindError

_INVISIBLE = r"[\x00\u200b\u200e\u200f\ufeff]"
# A character of a script that puts no spaces between its words.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]"


def clean_text(column: pl.Series) -> pl.Series:
    """Text with single spaces. An empty cell is "", and "NA" or "None" is text like any other."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        raise PlacekindError(
            f"The column {column.name!r} holds {column.dtype} values. It must hold plain text."
        )
    if column.dtype.is_float():  # pandas turns the code 12 into 12.0 once one row is empty.
        column = column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    text = column if column.dtype == pl.String else column.cast(pl.String)
    text = text.fill_null("") if text.has_nulls() else text.clone()
    is_untidy = text.str.contains(rf"{_INVISIBLE}|\s\s|[^\S ]|^ | $")
    if not is_untidy.any():
        return text
    untidy = is_untidy.arg_true()
    tidied = text[untidy].str.replace_all(_INVISIBLE, "").str.replace_all(r"\s+", " ")
    return text.scatter(untidy, tidied.str.strip_chars())


def folded(texts: pl.Series) -> pl.Series:
    return texts.str.normalize("NFKC").str.to_lowercase()


def label_key(labels: pl.Series) -> pl.Series:
    """What two spellings of one label have in common."""
    return folded(labels).str.replace_all(" ", "", literal=True)


def clean_labels(column: pl.Series) -> pl.Series:
    """Labels that differ only in case or spaces get their commonest spelling. Empty is null."""
    labels = clean_text(column).alias("label")
    spellings = labels.value_counts().sort("count", "label", descending=True)
    spellings = spellings.with_columns(key=label_key(spellings["label"]))
    commonest = spellings.select(pl.col("label").first().over("key"))["label"]
    return labels.replace(spellings["label"], commonest).replace("", None)


def clean_numbers(column: pl.Series) -> pl.Series:
    """Numbers, with a decimal point or comma. Anything else is null."""
    if column.dtype != pl.String and not column.dtype.is_numeric():
        column = clean_text(column)
    numbers = column.cast(pl.Float64, strict=False)
    untidy = (numbers.is_null() & column.is_not_null()).arg_true()
    text = (
        clean_text(column[untidy])
        .str.normalize("NFKC")
        .str.strip_chars("'°")
        .str.replace_many({",": ".", "−": "-"})
    )
    return numbers.scatter(untidy, text.cast(pl.Float64, strict=False)).fill_nan(None)
