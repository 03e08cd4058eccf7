"""The labelled rows that bear on a row: by parts of its text, by likeness, and by nearness.

They are evidence that a person can check, and come from the table and not from a model.
"""

from functools import cached_property

import numpy as np
import polars as pl

from placekind.arrays import Array, Ints
from placekind.encoders.lookalikes import Lookalikes
from placekind.encoders.ngrams import prepare
from placekind.geo.neighbours import NeighbourIndex
from placekind.geo.points import to_points
from placekind.tables.values import UNSPACED, folded

SHOWN, MAX_TEXT_LENGTH, MAX_QUOTED = 3, 200, 60
MIN_SHARE, MIN_SIMILARITY, RADIUS_METRES = 0.3, 0.25, 500.0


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


def _parts(texts: pl.Series, rows: Ints) -> pl.DataFrame:
    """Each row's distinct words or, in a script without spaces, pairs of characters."""
    text = pl.lit(folded(texts.str.head(MAX_TEXT_LENGTH)))
    shifted = text.str.replace_all(f"{UNSPACED}({UNSPACED}*)", " $1")
    words = text.str.extract_all(rf"{UNSPACED}{{2}}|[\p{{L}}\p{{M}}--{UNSPACED}]{{2,}}")
    parts = words.list.set_union(shifted.str.extract_all(f"{UNSPACED}{{2}}"))
    return pl.select(row=pl.Series(rows), part=parts).explode("part").drop_nulls()
