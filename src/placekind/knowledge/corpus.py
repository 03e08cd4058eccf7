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
from placekind.knowledge.augment import as_names, as_registers_write
from placekind.knowledge.terms import concepts, place_tags, squashed, terms
from placekind.knowledge.world import cells_of, place_hashes
from placekind.tables.categories import MAX_CATEGORIES
from placekind.tables.values import folded

MAX_SHARDS, MIN_ROWS_PER_SHARD = 64, 50_000
# Chains would drown the rest. Beyond this many rows in a region, a name's rows grow by a root.
MAX_COPIES, COPIES_POWER = 6, 0.4
MIN_ROWS_PER_KIND = 25
MIN_ROWS_PER_ODD_TAG = 100  # A rare tag that OpenStreetMap's schema lacks is mostly a slip.
MAX_HELD_OUT, MIN_ROWS_PER_HELD_OUT = 50_000, 10  # To calibrate on.
MAX_REMEMBERED = 1_000_000
# How often each kind of OpenStreetMap's terms is a row, in one pass.
REPEATS = {"word": 30, "name": 2, "brand": 6, "term": 1, "trait": 1}
TERMS = "terms"  # Their source.
SHARE_WITHOUT_POSITION = 0.25
WORLDWIDE_ROWS = 3  # In each region, a brand's categories elsewhere count as this many rows.
LABEL, GROUP = ["taxonomy", "category"], ["taxonomy", "source"]


class Corpus:
    """Labelled names in one or more taxonomies, together with terms that stand for categories.

    Attributes:
        labels: A row for each `taxonomy` and `category`, in the order of their `label` numbers.
        groups: A row for each `taxonomy` and `source`, in the order of their `group` numbers.
        main_taxonomy: That of the largest group.
        counts: The rows of each group and label, [groups, labels].
    """

    def __init__(
        self, chunks: Iterable[pl.DataFrame], more_terms: pl.DataFrame, scratch: IO[bytes]
    ) -> None:
        """`chunks` are clean places with a `taxonomy` and `source`. `scratch` is an empty file."""
        self._scratch, total = scratch, 0
        self._only_shard: pl.DataFrame | None = None
        self._spans: dict[int, list[tuple[int, int]]] = defaultdict(list)  # Of a shard's parts.
        chains = more_terms.filter("is_chain")["text"]
        brands = _keys(pl.concat([terms().filter(kind="brand")["text"], chains])).unique()
        for rows in chunks:
            rows = rows.filter(pl.col("name") != "", pl.col("category").is_not_null())
            points = to_points(rows["lon"].to_numpy(), rows["lat"].to_numpy())
            cells, hashes = cells_of(points), place_hashes(rows["name"], points)
            rows = _keyed(rows.select("name", "source", "lon", "lat", *LABEL), brands).with_columns(
                place=hashes, cells=pl.Series(cells), region=pl.Series(cells[:, 1])
            )
            for (shard,), part in rows.group_by(pl.col("key") % MAX_SHARDS):
                part.write_parquet(data := BytesIO())
                self._spans[shard].append((scratch.tell(), scratch.write(data.getbuffer())))
            total += len(rows)
        self._total, self._stride = total, max(total // MAX_HELD_OUT, MIN_ROWS_PER_HELD_OUT)
        self.shards = min(total // MIN_ROWS_PER_SHARD + 1, MAX_SHARDS) if total else 0
        counted = [rows.group_by("source", *LABEL).len() for rows in self._shards()]
        if not counted:
            raise TooFewLabelsError("No row has both a name and a label. See --category-column.")
        counts = pl.concat(counted)
        labels, listed = _choose_labels(counts, more_terms)
        listed = _keyed(listed, brands)
        # A chain has only the category that it was given.
        is_chain_name = pl.col("key").is_in(_keys(chains).implode())
        self._terms = listed.filter(pl.col("is_chain").fill_null(False) | ~is_chain_name)
        self.labels = labels.with_row_index("label")
        counts = counts.join(labels, LABEL)
        self.rows = int(counts["len"].sum())
        sizes = counts.group_by(GROUP).agg(pl.sum("len")).sort("len", *GROUP)
        self.main_taxonomy, self._main_source = sizes[GROUP].row(-1)
        counts = pl.concat([counts, self._terms.group_by("source", *LABEL).len()])
        self.groups = counts[GROUP].unique().sort(GROUP).with_row_index("group")
        counts = self._numbered(counts)
        self.counts = np.zeros((len(self.groups), len(labels)))
        np.add.at(self.counts, tuple(counts["group", "label"]), counts["len"].to_numpy())

    def names(self) -> Iterator[pl.Series]:
        """Yield every distinct name, a shard at a time."""
        return (rows.unique("key", maintain_order=True)["name"] for rows in self._shards())

    def held_out(self) -> pl.DataFrame:
        """Give the largest group's rows that are kept out of training. Each name stands once."""
        rows = pl.concat(rows.filter(self._is_held_out) for rows in self._all_shards())
        rows = rows.filter(taxonomy=self.main_taxonomy, source=self._main_source)
        return rows.unique("key", keep="first", maintain_order=True)

    def seen(self) -> Arrays:
        """Give the hashes of the training places, unless there are too many to keep."""
        if self._total > MAX_REMEMBERED:
            return {}
        hashes = pl.concat(rows.filter(~self._is_held_out)["place"] for rows in self._all_shards())
        return {"seen": hashes.unique().sort().to_numpy()}

    @property
    def brands(self) -> pl.Series:
        return self._terms.filter("is_brand")["name"].unique(maintain_order=True)

    @property
    def terms(self) -> pl.Series:
        return self._terms["name"].unique(maintain_order=True)

    def epoch(self, rng: np.random.Generator) -> Iterator[pl.DataFrame]:
        """Yield shuffled shards of rows with a `name`, `is_brand`, `cells`, `label` and `group`."""
        order, dealt = (
            rng.permutation(self.shards),
            rng.integers(self.shards, size=len(self._terms)),
        )
        by_name = (self._terms["key"] % MAX_SHARDS % self.shards).cast(pl.Int64).to_numpy()
        dealt = np.where(self._terms["is_brand"], by_name, dealt)
        for shard in order:
            if (rows := next(self._shards([shard]), None)) is None or rows.is_empty():
                continue
            named = as_names(_borne_out(self._terms.filter(dealt == shard), rows), rows, rng)
            rows = self._numbered(pl.concat([rows.select(named.columns), named]))
            rows = rows[rng.permutation(len(rows))]
            is_placed = rng.random((len(rows), 1)) >= SHARE_WITHOUT_POSITION
            yield rows.with_columns(
                as_registers_write(rows["name"], rows["is_brand"].to_numpy(), rng),
                cells=pl.Series(rows["cells"].to_numpy() * is_placed),
            )

    @property
    def _is_held_out(self) -> pl.Expr:
        return pl.col("place") % self._stride == 0

    def _shards(self, order: Iterable[int] | None = None) -> Iterator[pl.DataFrame]:
        """Give the training rows a shard at a time."""
        if self._only_shard is not None:
            yield self._only_shard
            return
        for rows in self._all_shards(order):
            rows = _thinned(rows.filter(~self._is_held_out))
            # A small table gets hundreds of epochs, and reading it again would take most of each.
            self._only_shard = rows if self.shards == 1 else None
            yield rows

    def _all_shards(self, order: Iterable[int] | None = None) -> Iterator[pl.DataFrame]:
        """All the rows with one name are in one shard."""
        for shard in range(self.shards) if order is None else order:
            numbers, parts = range(shard, MAX_SHARDS, self.shards), []
            for start, size in (span for number in numbers for span in self._spans[number]):
                self._scratch.seek(start)
                parts.append(pl.read_parquet(self._scratch.read(size)))
            if parts:
                yield pl.concat(parts, rechunk=True)

    def _numbered(self, rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.join(self.labels, LABEL, maintain_order="left")
        return rows.join(self.groups, GROUP, maintain_order="left")


def _keyed(rows: pl.DataFrame, brands: pl.Series) -> pl.DataFrame:
    """Add a `key` that is the same for equal names, and say whether each name `is_brand`."""
    keys = _keys(rows["name"])
    return rows.with_columns(key=keys, is_brand=keys.is_in(brands.implode()))


def _keys(names: pl.Series) -> pl.Series:
    return folded(names).hash(0)


def _thinned(rows: pl.DataFrame) -> pl.DataFrame:
    """Keep fewer rows of a frequent name. Of a brand, keep mostly those of its main category.

    A supermarket chain has pharmacies and cafés too, but its bare name means the supermarket.
    """
    name, here = ["key", "taxonomy"], ["key", "taxonomy", "region"]
    rows = rows.with_columns(
        rank=pl.int_range(pl.len()).over(*here, "category"),
        alike=pl.len().over(*here, "category"),
        share=pl.len().over(*name, "category") / pl.len().over(name),
    ).with_columns(votes=pl.col("alike") + WORLDWIDE_ROWS * pl.col("share"))
    kept = (MAX_COPIES / pl.len().over(here)).clip(upper_bound=1) ** (1 - COPIES_POWER)
    most = pl.max_horizontal(
        pl.max("votes").over(here), WORLDWIDE_ROWS * pl.max("share").over(name)
    )
    lead = pl.when("is_brand").then(pl.col("votes") / most).otherwise(1)
    return rows.filter(pl.col("rank") + 0.5 < pl.col("alike") * kept * lead**2)


def _borne_out(listed: pl.DataFrame, places: pl.DataFrame) -> pl.DataFrame:
    """Of the terms for a brand that has places, keep those with the category of most of them."""
    counts = places.filter("is_brand").group_by("key", *LABEL).len().sort("len", "category")
    main = counts.group_by("key", "taxonomy").agg(main=pl.last("category"))
    listed = listed.join(main, ["key", "taxonomy"], "left", maintain_order="left")
    return listed.filter(pl.col("main").fill_null(pl.col("category")) == pl.col("category"))


def _choose_labels(
    counts: pl.DataFrame, more_terms: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the labels that have enough rows or a term, and the terms as rows."""
    sizes = counts.group_by(LABEL).agg(pl.sum("len")).sort("len", *LABEL, descending=True)
    labels, every_term = [], [more_terms.with_columns(is_national=False)]
    for (taxonomy,), rows in sizes.group_by("taxonomy", maintain_order=True):
        kinds = set(rows.filter(pl.col("len") >= MIN_ROWS_PER_KIND)["category"][:MAX_CATEGORIES])
        if len(kinds) < 2:
            raise TooFewLabelsError(
                f"A world model needs two labels with {MIN_ROWS_PER_KIND} rows each."
            )
        if 2 * rows.filter(pl.col("category").is_in(place_tags()))["len"].sum() > rows["len"].sum():
            # The labels are OpenStreetMap's.
            common = rows.filter(pl.col("len") >= MIN_ROWS_PER_ODD_TAG)["category"]
            kinds = kinds & {*common, *concepts()["concept"]} | {*place_tags()}
            every_term.append(_osm_terms().with_columns(taxonomy=pl.lit(taxonomy)))
        else:
            kinds |= {*more_terms.filter(taxonomy=taxonomy)["category"]}
        labels += [(taxonomy, kind) for kind in kinds]
    table = pl.DataFrame(labels, LABEL, orient="row").sort(LABEL)
    rows = pl.concat(every_term, how="diagonal_relaxed").join(table, LABEL, maintain_order="left")
    rows = rows[np.repeat(np.arange(len(rows)), rows["repeats"])]
    return table, rows.rename({"text": "name"}).with_columns(source=pl.lit(TERMS))


def _osm_terms() -> pl.DataFrame:
    category, is_title = pl.col("concept").str.replace("/.*", ""), pl.col("kind") == "name"
    # "ATM" is a search term for banks, but it is the title of another category.
    is_borrowed = is_title.any().over("key") & ~is_title.any().over("key", category)
    rows = (
        terms()
        .with_columns(key=squashed(terms()["text"]))
        .filter(~(is_borrowed & (pl.col("kind") == "term")))
        .select(
            "text",
            category=category,
            is_national=(pl.col("kind") == "brand") & (pl.col("locale") != ""),
            repeats=pl.col("kind").replace_strict(REPEATS),
        )
    )
    return rows.unique(maintain_order=True)
