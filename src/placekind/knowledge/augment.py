"""Vary training names in the ways that real tables do."""

import numpy as np
import polars as pl

from placekind.arrays import Bools

# What registers and card statements put around a name. Case is folded, and every digit reads as 0.
PAYMENT_PREFIXES = ("sq *", "sq*", "pos ", "paypal *", "pp*", "tst* ", "sp ", "sumup *", "zettle_*")
PREFIXES = (*PAYMENT_PREFIXES, "the ", "0000 ")
LEGAL_FORMS = (
    *(" ltd", " inc", " llc", " inc.", ", llc", " co", " corp", " limited", " pty ltd", " plc"),
    *(" gmbh", " s.a.", " srl", " sas", " sarl", " bv", " ab", " ltda", " sa de cv", " sp. z o.o."),
)
STORE_MARKS = (" ", " ", " #", " # ", " store ", " store #", " no. ", "-", "*", "")
SHARE_VARIED, SHARE_OF_BRANDS_VARIED, SHARE_BLANK = 0.1, 0.4, 0.003
# Of the varied names, the shares with each change.
PREFIXED, INCORPORATED, NUMBERED, CUT, UNPUNCTUATED = 0.15, 0.3, 0.45, 0.3, 0.5
MAX_DIGITS, CUT_LENGTHS = 10, (13, 26)
# Of the terms, the shares that follow a word from some name, and that come before one.
AFTER_WORD, BEFORE_WORD = 0.4, 0.3
BARE_BRANDS = 0.8  # The share of brands that are spared that.


def as_registers_write(names: pl.Series, is_brand: Bools, rng: np.random.Generator) -> pl.Series:
    """Give some names a legal form, a store number or a payment prefix, or cut them off."""
    draws = rng.random(len(names))
    rows = np.flatnonzero(draws < np.where(is_brand, SHARE_OF_BRANDS_VARIED, SHARE_VARIED))

    def sometimes(share: float, changed: pl.Series, usual: pl.Series | None = None) -> pl.Series:
        usual = pl.repeat("", len(rows), eager=True) if usual is None else usual
        return changed.zip_with(pl.Series(rng.random(len(rows)) < share), usual)

    def drawn(options: tuple[str, ...]) -> pl.Series:
        return pl.Series(options)[rng.integers(len(options), size=len(rows))]

    text = names[rows]
    text = sometimes(UNPUNCTUATED, text.str.replace_all("['’.,]", ""), text)
    text += sometimes(INCORPORATED, drawn(LEGAL_FORMS))
    text = sometimes(CUT, text.str.head(pl.Series(rng.integers(*CUT_LENGTHS, len(rows)))), text)
    digits = drawn(tuple("0" * count for count in range(2, MAX_DIGITS)))
    text = (
        sometimes(PREFIXED, drawn(PREFIXES))
        + text
        + sometimes(NUMBERED, drawn(STORE_MARKS) + digits)
    )
    # A blank name teaches what is usual in a region.
    return names.clone().scatter(rows, text).scatter(np.flatnonzero(draws > 1 - SHARE_BLANK), "")


def as_names(terms: pl.DataFrame, places: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Put each term where one of the places is, and often beside a word from that place's name."""
    others = places[rng.integers(len(places), size=len(terms))]
    word, name = others["name"].str.extract(r"(\S{1,12})$").fill_null(""), terms["name"]
    draws = pl.Series(rng.random(len(terms))) / (1 - BARE_BRANDS * terms["is_brand"])
    name = (word + " " + name).zip_with(
        draws < AFTER_WORD, (name + " " + word).zip_with(draws < AFTER_WORD + BEFORE_WORD, name)
    )
    cells = others["cells"].to_numpy() * ~terms["is_national"].to_numpy()[:, None]
    return terms.select("taxonomy", "category", "source", "is_brand").with_columns(
        name=name, cells=pl.Series(cells, dtype=others["cells"].dtype)
    )
