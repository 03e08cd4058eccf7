"""Reasons for an answer, in words that a person can check.

Precedents are the labelled rows that bear on a row: by parts of its text, by likeness, and by
nearness. The other reasons need no labels. They ask the model again, with a part of the row hidden.
"""

import re
from functools import cached_property

import numpy as np
import polars as pl
import polars.selectors as cs

from placekind.arrays import Array, Ints
from placekind.encoders.characters import prepare
from placekind.encoders.lookalikes import Lookalikes
from placekind.estimator.model import Model
from placekind.geo.neighbours import NeighbourIndex
from placekind.geo.points import to_points
from placekind.tables.values import UNSPACED, folded

SHOWN, MAX_TEXT_LENGTH, MAX_QUOTED = 3, 200, 60
MIN_SHARE, MIN_SIMILARITY, RADIUS_METRES = 0.3, 0.25, 500.0
MAX_WORDS, MAX_EXPLAINED_LENGTH, ROWS_PER_BATCH = 60, 2_000, 2_048
MAX_LEFT = 0.8  # A word counts if, without it, at most this share of the confidence is left.


def reasons(model: Model, rows: pl.DataFrame, answers: pl.DataFrame) -> pl.Series:
    """Say why the model gave each of its `answers` to clean `rows`, or null where it gave none.

    The precedents are the labelled ones among `rows`, and among those that the model learned from.
    """
    queries = answers["predicted_category"].is_not_null().arg_true().to_numpy().astype(np.int64)
    asked, answers = rows.drop("category", cs.array(), strict=False)[queries], answers[queries]
    lines = [_deciding_words(model, asked, answers)]
    if model.kind == "posts":
        lines.append(_text_and_photo(model, asked))
    table = rows.select(pl.col("^(name|text|lon|lat|category)$"))
    table = pl.concat([table, model.learned], how="diagonal")
    is_copy = (pl.int_range(pl.len()) >= len(rows)) & ~pl.struct(pl.all()).is_first_distinct()
    if "category" in table.columns and table["category"].count() and len(queries):
        precedents = Precedents(table.filter(~is_copy))
        lines.append(precedents.in_words(queries, answers["predicted_category"]).replace("", None))
    joined = pl.select(pl.concat_str(lines, separator=" ", ignore_nulls=True)).to_series()
    return pl.Series("reasons", dtype=pl.String).clear(len(rows)).scatter(queries, joined)


def _deciding_words(model: Model, rows: pl.DataFrame, answers: pl.DataFrame) -> pl.Series:
    """Find the words whose removal lowers an answer most or, failing that, those that suffice."""
    texts = rows[model.text_column].str.normalize("NFKC")
    if "tags" in rows.columns:  # Tags from a column of their own are words of the post too.
        apart = rows["tags"].list.set_difference(folded(texts).str.extract_all(r"\w+"))
        texts = texts + (" #" + apart.list.join(" #")).replace(" #", "")
    numbers = model.label_numbers(answers["predicted_category"])

    def asked_again(words: pl.DataFrame, changed: pl.Series) -> pl.DataFrame:
        variants, found = rows[words["row"]].with_columns(changed.alias(texts.name)), list[float]()
        if "tags" in rows.columns:
            kept = pl.lit(folded(changed)).str.extract_all(r"\w+")
            variants = variants.with_columns(pl.col("tags").list.set_intersection(kept))
        for first in range(0, len(words), ROWS_PER_BATCH):
            batch = slice(first, first + ROWS_PER_BATCH)
            every = model.predict(variants[batch], in_full=True).probabilities
            assert every is not None
            found += every[np.arange(len(every)), numbers[words["row"][batch]]].tolist()
        left = pl.Series(found, dtype=pl.Float64)
        return words.with_columns(left=left, share=left / answers["confidence"][words["row"]])

    words = _parts(texts, np.arange(len(rows)), MAX_EXPLAINED_LENGTH)
    words = words.group_by("row", maintain_order=True).head(MAX_WORDS)
    shorter = pl.Series(map(_without, texts[words["row"]], words["part"]), dtype=pl.String)
    needed = asked_again(words, shorter).filter(pl.col("share") <= MAX_LEFT).sort("left")
    # Where no word is needed, the text as a whole may not be either: a photo or a position decides.
    others = words.join(needed, "row", "anti").unique("row")
    blank = asked_again(others, others["part"].str.head(0)).filter(pl.col("share") <= MAX_LEFT)
    words = words.join(blank, "row", "semi", maintain_order="left")
    enough = asked_again(words, words["part"]).filter(pl.col("share") > MAX_LEFT)
    lines = pl.repeat("No single word decides it.", len(rows), eager=True).set(texts == "", None)
    for found, how in ((needed, "without it"), (enough.sort(-pl.col("left")), "by itself")):
        phrase = pl.format(f'"{{}}" ({{}} {how})', "part", _percent(pl.col("left")))
        line = "Deciding words: " + phrase.head(SHOWN).str.join("; ") + "."
        lines.scatter(*found.group_by("row").agg(line))
    return lines


def _without(text: str, part: str) -> str:
    """Remove a whole word or, in a script without spaces, a pair of characters."""
    shorter, count = re.subn(rf"(?i)#?\b{re.escape(part)}\b", "", text)
    return " ".join((shorter if count else re.sub(f"(?i){re.escape(part)}", " ", text)).split())


def _text_and_photo(model: Model, posts: pl.DataFrame) -> pl.Series:
    """Say what each post's text and its photos suggest alone."""
    posts, nothing, said = posts["text", "image", "tags"], pl.lit([], pl.List(pl.String)), []
    for side, has_it, alone in (
        ("text", posts["text"] != "", posts.with_columns(image=nothing)),
        ("photo", posts["image"].list.len() > 0, posts.with_columns(text=pl.lit(""), tags=nothing)),
    ):
        answer = model.predict(alone).to_columns()
        line = f"The {side} alone says " + answer["predicted_category"]
        said.append(
            pl.when(has_it).then(line + " (" + _percent(pl.lit(answer["confidence"])) + ").")
        )
    return pl.select(pl.concat_str(said, separator=" ", ignore_nulls=True)).to_series()


def _percent(shares: pl.Expr) -> pl.Expr:
    return (100 * shares).round().cast(pl.Int64).cast(pl.String) + "%"


class Precedents:
    """Each method gives a table of its findings, by the `row` that was asked about."""

    def __init__(self, rows: pl.DataFrame) -> None:
        """`rows` are clean places or posts. A row is never its own precedent."""
        self._rows = rows.with_columns(text=pl.col("name" if "name" in rows.columns else "text"))
        self._texts, self._labels = self._rows["text"], rows["category"]
        self._labelled = self._labels.is_not_null().arg_true().to_numpy().astype(np.int64)

    def telling_parts(self, queries: Ints, suggested: pl.Series) -> pl.DataFrame:
        """Parts of the text that go with the suggestion: in `agree` of the `total` other rows."""
        own = pl.DataFrame({"row": queries, "category": suggested, "own": self._labels[queries]})
        found = (
            own.join(_parts(self._texts[queries], queries), on="row")
            .join(self._part_counts, on=["part", "category"])
            .with_columns(
                pl.col("agree") - pl.col("own").eq_missing(pl.col("category")),
                pl.col("total") - pl.col("own").is_not_null(),
            )
            .with_columns(share=pl.col("agree") / (pl.col("total") + 2))
            .filter(pl.col("share") >= MIN_SHARE)
            .sort("row", "share", "part", descending=[False, True, False])
        )
        best = found.group_by("row", maintain_order=True).head(SHOWN)
        return best.select("row", "part", "category", "agree", "total")

    def similar(self, queries: Ints) -> pl.DataFrame:
        texts = prepare(self._texts[queries], MAX_TEXT_LENGTH)
        found, likeness = self._lookalikes.nearest(texts, SHOWN + 1)
        is_alike = (likeness >= MIN_SIMILARITY) & (self._texts[queries] != "").to_numpy()[:, None]
        return self._listed(queries, np.where(is_alike, found, -1), likeness=likeness.round(2))

    def neighbours(self, queries: Ints) -> pl.DataFrame:
        found, metres = self._index.nearest(self._points[queries], SHOWN + 1, RADIUS_METRES)
        return self._listed(queries, found, metres=metres.round().astype(int))

    def in_words(self, queries: Ints, suggested: pl.Series) -> pl.Series:
        """All three kinds, as one line for each row."""
        quoted = pl.col("text").str.head(MAX_QUOTED)
        kinds = {
            "Telling parts": (
                self.telling_parts(queries, suggested),
                pl.format('"{}" is {} in {} of {} others', "part", "category", "agree", "total"),
            ),
            "Similar": (self.similar(queries), pl.format('"{}" is {}', quoted, "category")),
            "Neighbours": (
                self.neighbours(queries),
                pl.format('"{}" is {}, at {} m', quoted, "category", "metres"),
            ),
        }
        lines = pl.DataFrame({"row": queries})
        for title, (found, phrase) in kinds.items():
            sentence = (f"{title}: " + phrase.str.join("; ") + ".").alias(title)
            lines = lines.join(
                found.group_by("row").agg(sentence), "row", "left", maintain_order="left"
            )
        return lines.select(pl.concat_str(*kinds, separator=" ", ignore_nulls=True)).to_series()

    def _listed(self, queries: Ints, found: Ints, **measure: Array) -> pl.DataFrame:
        """`found` numbers the labelled rows, with -1 in empty slots."""
        others = np.append(self._labelled, -1)[found]
        at, slot = np.nonzero((others >= 0) & (others != queries[:, None]))
        listed = self._rows.select("text", "category")[others[at, slot]].with_columns(
            pl.Series("row", queries[at]), *(pl.Series(k, v[at, slot]) for k, v in measure.items())
        )
        return listed.group_by("row", maintain_order=True).head(SHOWN)

    @cached_property
    def _part_counts(self) -> pl.DataFrame:
        parts = _parts(self._texts[self._labelled], self._labelled)
        parts = parts.with_columns(category=self._labels[parts["row"]])
        counts = parts.group_by("part", "category").agg(agree=pl.len().cast(pl.Int64))
        return counts.with_columns(total=pl.col("agree").sum().over("part"))

    @cached_property
    def _lookalikes(self) -> Lookalikes:
        return Lookalikes.of(prepare(self._texts[self._labelled], MAX_TEXT_LENGTH))

    @cached_property
    def _points(self) -> Array:
        if "lon" not in self._rows.columns:
            return np.full((len(self._rows), 3), np.nan)
        return to_points(self._rows["lon"].to_numpy(), self._rows["lat"].to_numpy())

    @cached_property
    def _index(self) -> NeighbourIndex:
        return NeighbourIndex(self._points[self._labelled])


def _parts(texts: pl.Series, rows: Ints, max_length: int = MAX_TEXT_LENGTH) -> pl.DataFrame:
    """Each row's distinct words or, in a script without spaces, pairs of characters."""
    text = pl.lit(folded(texts.str.head(max_length)))
    shifted = text.str.replace_all(f"{UNSPACED}({UNSPACED}*)", " $1")
    words = text.str.extract_all(rf"{UNSPACED}{{2}}|[\p{{L}}\p{{M}}--{UNSPACED}]{{2,}}")
    parts = words.list.set_union(shifted.str.extract_all(f"{UNSPACED}{{2}}"))
    return pl.select(row=pl.Series(rows), part=parts).explode("part").drop_nulls()
