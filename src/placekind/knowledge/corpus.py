"""The rows that a world model learns from, kept in shards on disk so that any number will do."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from io import BytesIO
from typing import IO

import numpy as np
import polars as pl

from placekind.arrays import Arrays
from placekind.errors import TooFewLabelsError
from placekind.geo.points import to_points
from placekind.knowledge.terms import concepts, place_tags, terms
from placekind.knowledge.world import cells_of, place_hashes
from placekind.tables.categories import MAX_CATEGORIES
from placekind.tables.values import folded

MAX_SHARDS, MIN_ROWS_PER_SHARD = 64, 50_000
MAX_COPIES = 6  # Of a name with one label in one region. Chains would drown the rest.
MIN_ROWS_PER_KIND = 25
MAX_HELD_OUT, MIN_ROWS_PER_HELD_OUT = 20_000, 10  # To calibrate on.
MAX_REMEMBERED = 1_000_000
# How often each kind of known text is a row, in one pass.
REPEATS = {"word": 30, "name": 2, "brand": 5, "term": 1, "trait": 1}
TERMS = "OpenStreetMap's terms"
# What registers and card statements put around a name. Every digit reads as 0.
AROUND = (
    *("{} #0000", "{} #000", "{} 00000", "{} 0000", "{} store 00000", "{} store #000", "{} no. 00"),
    *("sq *{}", "pos {}", "paypal *{}", "{} ltd", "{} inc", "{} llc", "{} gmbh", "{} s.a.", ""),
)
SHARE_NOISY, SHARE_WITHOUT_POSITION = 0.06, 0.25


class Corpus:
    """A row has a `name`, a `kind`, its grid `cells`, and the `group` that it was collected in.

    Each source, such as an extract, has its own mix of kinds. The largest is one group, and
    shows how the mix varies over the world. The others are a group in each region.
    """

    def __init__(self, chunks: Iterable[pl.DataFrame], scratch: IO[bytes]) -> None:
        """`chunks` are clean places with a `source` column, and `scratch` is an empty file."""
        self._scratch, total = scratch, 0
        self._spans: dict[int, list[tuple[int, int]]] = defaultdict(list)  # Of a shard's parts.
        for rows in chunks:
            rows = rows.filter(pl.col("name") != "", pl.col("category").is_not_null())
            points = to_points(rows["lon"].to_numpy(), rows["lat"].to_numpy())
            cells, hashes = cells_of(points), place_hashes(rows["name"], points)
            rows = rows.select(
                "name", "source", "lon", "lat", kind="category", key=folded(rows["name"]).hash(0)
            ).with_columns(place=hashes)
            rows = rows.with_columns(cells=pl.Series(cells), region=pl.Series(cells[:, 1]))
            for (shard,), part in rows.group_by(pl.col("key") % MAX_SHARDS):
                part.write_parquet(data := BytesIO())
                self._spans[shard].append((scratch.tell(), scratch.write(data.getbuffer())))
            total += len(rows)
        self.shards = min(total // MIN_ROWS_PER_SHARD + 1, MAX_SHARDS) if total else 0
        self._total, self._stride = total, max(total // MAX_HELD_OUT, MIN_ROWS_PER_HELD_OUT)
        counted = [rows.group_by("source", "region", "kind").len() for rows in self._shards()]
        if not counted:
            raise TooFewLabelsError("No row has both a name and a label. See --category-column.")
        counts = pl.concat(counted)
        self.kinds, self._known = _choose_kinds(counts)
        counts = counts.filter(pl.col("kind").is_in(self.kinds))
        self.rows, sizes = (
            int(counts["len"].sum()),
            counts.group_by("source").agg(pl.col("len").sum()),
        )
        self.main_source = sizes.sort("len", "source")["source"][-1]
        known = self._known.group_by("kind").len().with_columns(group=pl.lit(TERMS))
        table = pl.concat([counts.with_columns(self._group()), known], how="diagonal")
        self.groups = table["group"].unique().sort().to_list()
        self.counts = np.zeros((len(self.groups), len(self.kinds)))
        np.add.at(
            self.counts, tuple(self._numbered(table)["group", "kind"]), table["len"].to_numpy()
        )

    def names(self) -> Iterator[pl.Series]:
        """Each distinct one."""
        return (rows.unique("key", maintain_order=True)["name"] for rows in self._shards())

    def held_out(self) -> pl.DataFrame:
        """Give the rows that are kept out of training. Each name stands once."""
        rows = pl.concat(rows.filter(self._is_held_out) for rows in self._all_shards())
        return rows.unique("key", keep="first", maintain_order=True)

    def seen(self) -> Arrays:
        """Give the hashes of the training places, unless there are too many to keep."""
        if self._total > MAX_REMEMBERED:
            return {}
        hashes = pl.concat(rows.filter(~self._is_held_out)["place"] for rows in self._all_shards())
        return {"seen": hashes.unique().sort().to_numpy()}

    @property
    def brands(self) -> pl.Series:
        return self._known.filter("is_brand")["name"].unique(maintain_order=True)

    @property
    def terms(self) -> pl.Series:
        return self._known["name"].unique(maintain_order=True)

    def epoch(self, rng: np.random.Generator) -> Iterator[pl.DataFrame]:
        """Shuffled rows a shard at a time, with numbers for `kind` and `group`."""
        order, dealt = (
            rng.permutation(self.shards),
            rng.integers(self.shards, size=len(self._known)),
        )
        for number, rows in enumerate(self._shards(order)):
            rows = rows.filter(pl.col("kind").is_in(self.kinds)).with_columns(self._group())
            known = _in_use(self._known.filter(dealt == number), rows, rng)
            rows = pl.concat([rows.select(known.columns), known])
            yield self._numbered(_with_noise(rows[rng.permutation(len(rows))], rng))

    @property
    def _is_held_out(self) -> pl.Expr:
        return pl.col("place") % self._stride == 0

    def _shards(self, order: Iterable[int] | None = None) -> Iterator[pl.DataFrame]:
        """Give the training rows a shard at a time."""
        is_kept = pl.int_range(pl.len()).over("key", "kind", "region") < MAX_COPIES
        return (rows.filter(~self._is_held_out).filter(is_kept) for rows in self._all_shards(order))

    def _all_shards(self, order: Iterable[int] | None = None) -> Iterator[pl.DataFrame]:
        """All the rows with one name are in one shard."""
        for shard in range(self.shards) if order is None else order:
            numbers, parts = range(shard, MAX_SHARDS, self.shards), []
            for start, size in (span for number in numbers for span in self._spans[number]):
                self._scratch.seek(start)
                parts.append(pl.read_parquet(self._scratch.read(size)))
            if parts:
                yield pl.concat(parts, rechunk=True)

    def _group(self) -> pl.Expr:
        is_main = pl.col("source") == self.main_source
        return (
            pl.when(is_main)
            .then("source")
            .otherwise(pl.format("{} {}", "source", "region"))
            .alias("group")
        )

    def _numbered(self, rows: pl.DataFrame) -> pl.DataFrame:
        enums = {"kind": pl.Enum(self.kinds), "group": pl.Enum(self.groups)}
        return rows.with_columns(
            pl.col(c).cast(e).to_physical().cast(pl.Int64) for c, e in enums.items()
        )


def _choose_kinds(counts: pl.DataFrame) -> tuple[list[str], pl.DataFrame]:
    """And the known texts, as rows. They join only labels that are OpenStreetMap's tags."""
    sizes = counts.group_by("kind").agg(pl.col("len").sum()).sort("len", "kind", descending=True)
    kinds = set(sizes.filter(pl.col("len") >= MIN_ROWS_PER_KIND)["kind"][:MAX_CATEGORIES])
    if len(kinds) < 2:
        raise TooFewLabelsError(
            f"A world model needs two labels with {MIN_ROWS_PER_KIND} rows each."
        )
    are_tags = (
        2 * sizes.filter(pl.col("kind").is_in(place_tags()))["len"].sum() > sizes["len"].sum()
    )
    if are_tags:  # A rare tag that the schema lacks is mostly a mapper's slip.
        common = sizes.filter(pl.col("len") >= 4 * MIN_ROWS_PER_KIND)["kind"]
        kinds = kinds & {*common, *concepts()["concept"]} | {*place_tags()}
    known = terms().select(
        name="text",
        kind=pl.col("concept").str.replace("/.*", ""),
        is_brand=pl.col("kind") == "brand",
        is_national=(pl.col("kind") == "brand") & (pl.col("locale") != ""),
        repeats=pl.col("kind").replace_strict(REPEATS),
    )
    known = known.filter(pl.col("kind").is_in(kinds) & are_tags).unique(maintain_order=True)
    return sorted(kinds), known[np.repeat(np.arange(len(known)), known["repeats"])]


def _in_use(known: pl.DataFrame, rows: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Known texts as names: anywhere, and often beside a word from another name."""
    if rows.is_empty():
        return rows.select("name", "kind", "group", "cells")
    others = rows[rng.integers(len(rows), size=len(known))]
    word, draws = others["name"].str.extract(r"(\S{1,12})$"), pl.Series(rng.random(len(known)))
    draws = draws / (1 - 0.8 * known["is_brand"])
    name = (
        pl.when(draws < 0.4)
        .then(word + " " + known["name"])
        .when(draws < 0.7)
        .then(known["name"] + " " + word)
        .otherwise("name")
    )
    cells = others["cells"].to_numpy() * ~known["is_national"].to_numpy()[:, None]
    return known.select(
        name.alias("name"),
        "kind",
        group=pl.lit(TERMS),
        cells=pl.Series(cells, dtype=others["cells"].dtype),
    )


def _with_noise(rows: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    names, noisy = rows["name"], np.flatnonzero(rng.random(len(rows)) < SHARE_NOISY)
    forms, lengths = rng.choice(AROUND, len(noisy)), rng.integers(12, 50, len(noisy))
    changed = [
        form.format(name[:n]) for form, name, n in zip(forms, names[noisy], lengths, strict=True)
    ]
    cells = rows["cells"].to_numpy() * (rng.random((len(rows), 1)) >= SHARE_WITHOUT_POSITION)
    return rows.with_columns(names.scatter(noisy, changed), cells=pl.Series(cells))
