"""The built-in taxonomies: their lists, and recognising a list that is one of them.

The world model has an output for each. Its kinds there are paths, such as "23 > 238 > 2382".
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from placekind.arrays import Floats
from placekind.errors import PlacekindError
from placekind.fitted import FITTED
from placekind.knowledge import groups
from placekind.knowledge.matching import embed_titles
from placekind.knowledge.terms import names as concept_names
from placekind.knowledge.terms import squashed
from placekind.knowledge.world import MAIN, World
from placekind.tables.categories import Taxonomy
from placekind.tables.labels import PATH_MARK, read_labels
from placekind.tables.values import label_key

NAMES = {
    MAIN: "OpenStreetMap's tags",
    "overture": "Overture's categories",
    "foursquare": "Foursquare's categories",
    "naics": "NAICS 2022",
    "nace": "NACE Rev. 2.1",
    "mcc": "merchant category codes",
}
# A list is recognised if this share of it is found. An older edition has about two thirds.
MIN_FOUND, MIN_CODES_FOUND = 0.6, 0.9
MIN_LEAD = 0.2  # Over the share that are everyday names of places, such as "Hotel".
READ_WEIGHT = 1e-5  # Of a title beside the crosswalk, as a share of all places.
CODE = r"^([A-Z]|[\d.-]+)$"
SHORT_CODE, MIN_SHORT_CODES = 2, 10  # A few labels such as A, B or 11 are not an industry's codes.


class Match(NamedTuple):
    """A list that is a built-in taxonomy, or part of one."""

    name: str
    paths: list[str | None]  # By category: where it stands in that taxonomy, if it was found.


def read_list(categories: Any, level: int | None, world: str | Path | None = None) -> Taxonomy:
    """Read a `categories` argument, which may be the name of a built-in taxonomy."""
    if isinstance(categories, str) and (name := categories.strip().lower()) in NAMES:
        return taxonomy_of(name, World.load(world), level)
    return Taxonomy.read(categories, level)


def publisher(headers: list[str]) -> str | None:
    """Give the taxonomy of a file that has Overture's or Foursquare's own columns."""
    columns = {header.lower().partition(".")[0] for header in headers}
    if any(column.startswith("fsq_") for column in columns):
        return "foursquare"
    has_names = {"names", "sources"} <= columns and columns & {"categories", "taxonomy"}
    return "overture" if has_names or "basic_category" in columns else None


def taxonomy_of(name: str, world: World, level: int | None = None) -> Taxonomy:
    """Give a built-in taxonomy as a list. A label may then also be written as its title."""
    if name == MAIN:
        return Taxonomy.read(world.kinds, level)
    if name not in world.outputs:
        raise PlacekindError(f"This world model does not know {NAMES[name]}. Leave out --world.")
    table = nodes(name, world)
    kinds = table.filter(pl.col("path").is_in(world.output(name).kinds))
    listed = Taxonomy.read(kinds.select("category", "path"), level)
    names = kinds["category"]
    cut = label_key(names).replace_strict(
        listed.merged, default=names if listed.merged else read_labels(names, level)
    )
    keys = label_key(pl.concat([kinds["title"], names]))
    return replace(listed, merged=dict(zip(keys, [*cut, *cut], strict=True)) | dict(listed.merged))


@lru_cache(maxsize=len(NAMES) + 1)
def nodes(name: str, world: World) -> pl.DataFrame:
    """Give each `category` of a taxonomy at any level, with its `path`, `title` and `aliases`."""
    if len(coded := _codes().filter(taxonomy=name)):
        return coded.select("path", "title", "aliases", category="code")
    path = pl.Series("path", world.output(name).kinds)
    last = path.str.split(PATH_MARK).list.last()
    return path.to_frame().with_columns(
        title=last.str.replace(".*=", "").str.replace_all("_", " "),
        aliases=pl.lit([], pl.List(pl.String)),
        # Overture's files give the last level, and Foursquare's the whole path.
        category=last if name == "overture" else path,
    )


def recognise(taxonomy: Taxonomy, world: World) -> Match | None:
    """Find by its codes or titles which built-in taxonomy a list is, besides OpenStreetMap's."""
    if len(taxonomy.categories) < 2 or any(taxonomy.table["tags"]):  # The user's tags are final.
        return None
    count, names = len(taxonomy.categories), pl.Series(taxonomy.categories)
    keys = squashed(pl.Series([path[-1] for path in taxonomy.paths]))
    found = {}
    for name in (name for name in NAMES if name in world.outputs - {MAIN}):
        table = nodes(name, world)
        by_code = _by_code(names, table).fill_null(_by_code(pl.Series(taxonomy.codes), table))
        by_title = keys.replace_strict(*_titled(name, world)["key", "path"], default=None)
        # Another country's codes may be the same by chance, so nearly all must be found.
        if by_code.count() >= MIN_CODES_FOUND * count:
            found[name] = by_code.fill_null(by_title)
        elif by_title.count() >= MIN_FOUND * count:
            found[name] = by_title
    if not found:
        return None
    best = max(found, key=lambda name: _fit(found[name], names))
    is_everyday = keys.is_in(_everyday_names().implode()) & ~names.str.contains(PATH_MARK)
    if found[best].count() < int(is_everyday.sum()) + MIN_LEAD * count:
        return None
    return Match(best, found[best].to_list())


def code_titles(categories: list[str]) -> pl.Series | None:
    """Give the title of each category, if all are codes of one built-in taxonomy."""
    names = pl.Series(categories, dtype=pl.String)
    if not (len(names) and names.str.contains(CODE).all()):
        return None
    tables = _codes().rename({"code": "category"}).partition_by("taxonomy")
    paths = max((_by_code(names, table) for table in tables), key=lambda p: _fit(p, names))
    if paths.count() < MIN_CODES_FOUND * len(names):
        return None
    return paths.replace_strict(*_codes()["path", "title"], default=None)


@lru_cache(maxsize=2)
def titles(world: World) -> dict[str, str]:
    """Give the title of each kind and broader category in any of the built-in outputs."""
    tables = (nodes(name, world) for name in NAMES if name in world.outputs)
    return dict(pl.concat(table["path", "title"] for table in tables).rows())


def lineages(paths: Sequence[str | None]) -> pl.DataFrame:
    """Give each path's `row` with every `node` from its top level down to itself, by `depth`."""
    steps = pl.Series(paths).str.split(PATH_MARK).to_frame("steps").with_row_index("row")
    steps = steps.with_columns(depth=pl.int_ranges(1, pl.col("steps").list.len() + 1))
    node = pl.col("steps").list.head("depth").list.join(PATH_MARK)
    return steps.explode("depth").select("row", "depth", node=node)


@lru_cache(maxsize=2)
def translation(source: World, target: World) -> Floats:
    """Give the probability of each of the target's kinds for each of the source's.

    Two kinds go together as far as `crosswalk.csv` gives both to the same categories of Overture's.
    Where it has none for a kind, the world model reads the kind's title.
    """
    is_same = np.equal.outer(np.array(source.kinds), np.array(target.kinds))
    if is_same.any(axis=1).all() and "starts" not in target.arrays:
        return np.asarray(is_same, np.float32)
    texts = [[titles(source).get(kind, kind)] for kind in source.kinds]
    embeddings = FITTED["crosswalk"]["sharpness"] * embed_titles(target, texts)
    joint = READ_WEIGHT * target.softmax(embeddings)
    sources, targets = (
        _crosswalk(source).join(pl.DataFrame({"kind": world.kinds}).with_row_index(), "kind")
        for world in (source, target)
    )
    pairs = sources.join(targets, "overture")
    *at, weights = (column.to_numpy() for column in pairs["index", "index_right", "commonness"])
    np.add.at(joint, tuple(at), weights)
    if "starts" not in target.arrays:
        joint[is_same.any(axis=1)] = is_same[is_same.any(axis=1)]
    return np.asarray(joint / joint.sum(axis=1, keepdims=True))


@lru_cache(maxsize=1)
def _crosswalk(world: World) -> pl.DataFrame:
    """Give each `overture` category's `commonness`, with its `kind` in each of the taxonomies."""
    overture, cells = world.output("overture"), _written("crosswalk.csv")
    cells = cells.unpivot(index="overture", variable_name="taxonomy", value_name="code")
    # A category that has no cell takes after its nearest parent.
    steps = lineages(overture.kinds).with_columns(overture=pl.col("node").str.replace(".* > ", ""))
    cells = steps.join(cells.drop_nulls(), "overture").sort("depth")
    cells = cells.unique(["row", "taxonomy"], keep="last").join(
        _codes(), ["taxonomy", "code"], "left"
    )
    itself = pl.DataFrame({"kind": overture.kinds}).with_row_index("overture")
    pairs = pl.concat([itself, cells.select(overture="row", kind=pl.coalesce("path", "code"))])
    return pairs.with_columns(commonness=overture.commonness[pairs["overture"]])


@lru_cache(maxsize=len(NAMES))
def _titled(name: str, world: World) -> pl.DataFrame:
    """Give each title's `key` and `path`. Of levels that have one title, the broadest is meant."""
    texts = (
        nodes(name, world).select("path", text=pl.concat_list("title", "aliases")).explode("text")
    )
    return texts.with_columns(key=squashed(texts["text"])).sort("path").unique("key", keep="first")


def _fit(paths: pl.Series, names: pl.Series) -> tuple[int, int]:
    """Count the names that were found. 1711 is a merchant's code before it is NACE's 17.11."""
    return paths.count(), int((paths.str.split(PATH_MARK).list.last() == names).sum())


def _by_code(codes: pl.Series, table: pl.DataFrame) -> pl.Series:
    """Give each code's path. A spreadsheet may have dropped its leading zero.

    The codes are of the edition before if more of them are found so. Some then have a successor.
    """
    if len(codes) < MIN_SHORT_CODES:
        codes = codes.set(codes.str.len_chars() <= SHORT_CODE, "")
    if not codes.str.contains(f"{CODE}|{PATH_MARK}").any():  # Most lists, which is far quicker.
        return codes.clear(len(codes))
    table = table.filter(pl.col("category").str.contains(f"{CODE}|{PATH_MARK}"))["category", "path"]
    revised = _written("revisions.csv").join(table, left_on="new", right_on="category")

    def paths(edition: pl.DataFrame) -> pl.Series:
        plain = edition.with_columns(pl.col("category").str.replace(r"\.", ""))
        short = plain.with_columns(pl.col("category").str.strip_prefix("0"))
        spellings = pl.concat([edition, plain, short]).unique("category", keep="first")
        return codes.replace_strict(*spellings, default=None, return_dtype=pl.String)

    earlier = pl.concat([revised.select(category="old", path="path"), table])
    return max(paths(table), paths(earlier), key=pl.Series.count)


@cache
def _written(name: str) -> pl.DataFrame:
    """Read one of the tables that a language model wrote."""
    return pl.read_csv(Path(__file__).with_name(name), comment_prefix="#", infer_schema=False)


@cache
def _codes() -> pl.DataFrame:
    """`scripts/derive_codes.py` describes its columns."""
    return pl.read_parquet(Path(__file__).with_name("codes.parquet"))


@cache
def _everyday_names() -> pl.Series:
    tags = concept_names().filter(locale="en")
    values = tags["concept"].str.replace(".*[=/]", "")
    return squashed(pl.concat([tags["text"], values, groups.pairs("names", "; ")["item"]]))
