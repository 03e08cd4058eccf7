"""Take fixes back to OpenStreetMap, where mappers confirm each. Nothing here uploads anything."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import polars as pl

from placekind.errors import PlacekindError
from placekind.knowledge.kinds import shipped_kinds
from placekind.outputs import atomic
from placekind.progress import log
from placekind.review.annotated import Annotated
from placekind.review.export import latest_decisions
from placekind.review.store import Decision
from placekind.tables.frames import Table
from placekind.tables.reviewed import text_column

TYPES = {"n": "node", "w": "way", "r": "relation"}
TYPE = "node|way|relation|n|w|r"
# As placekind, Overpass, QuickOSM, QuackOSM and GDAL name them.
ID_HEADERS = ("osm_id", "osmid", "@id", "::id", "full_id", "feature_id")
TYPE_HEADERS = ("osm_type", "element_type", "element", "@type", "::type", "type")
MARGIN_DEGREES = 0.0005
TAG = r"^[a-z_:]+=[^=;]+$"


def elements(table: Table) -> pl.Series:
    """Each row as "node/123". Null where the table does not tell both."""

    def cells(header: str) -> pl.Expr:
        return pl.lit(text_column(table, header)).str.to_lowercase()

    kind = pl.coalesce(cells(h).str.extract(f"^({TYPE})$") for h in TYPE_HEADERS)
    spellings = [
        "way" + cells("osm_way_id"),
        *map(cells, ID_HEADERS),
        cells("id").str.extract("(.*/.*)"),  # One such as "w12" may be anybody's.
        *(kind + cells(header) for header in (*ID_HEADERS, "id")),
    ]
    found = pl.coalesce(own.str.extract(rf"^((?:{TYPE})/?[1-9]\d*)$") for own in spellings)
    name = found.str.head(1).replace_strict(TYPES, default=None)
    return pl.select(name + "/" + found.str.extract(r"(\d+)")).to_series()


def editor_links(element: str | None, lon: float, lat: float) -> dict[str, str]:
    """JOSM's works while it runs with its remote control on."""
    kind, _, number = (element or "").partition("/")
    box = {"left": lon - MARGIN_DEGREES, "right": lon + MARGIN_DEGREES}
    box |= {"bottom": lat - MARGIN_DEGREES, "top": lat + MARGIN_DEGREES}
    in_josm = {side: f"{at:.6f}" for side, at in box.items()}
    in_josm |= {"select": kind + number} if element else {}
    in_id = {"editor": "id"} | ({kind: number} if element else {})
    return {
        "iD": f"https://www.openstreetmap.org/edit?{urlencode(in_id)}#map=19/{lat:.6f}/{lon:.6f}",
        "JOSM": f"http://127.0.0.1:8111/load_and_zoom?{urlencode(in_josm)}",
    }


def challenge(table: Annotated, decisions: list[Decision]) -> str:
    """A MapRoulette task for each place whose category was changed, as line-by-line GeoJSON.

    A challenge has one type of task. They are tag fixes if all can be, and else plain tasks.
    """
    if not table.holds_places:
        raise PlacekindError("A MapRoulette challenge is made of places, and these are posts.")
    fixes = table.rows.select("name", "lon", "lat", label="category").with_columns(
        element=elements(table.opened.table),
        suggested=latest_decisions(table, decisions)["category"],
    )
    fixes = fixes.drop_nulls("suggested").filter(pl.col("suggested").ne_missing(pl.col("label")))
    if unplaced := fixes["lon"].null_count():
        log.warning(f"Leaving out {unplaced:,} fixes for places that have no position.")
    if (fixes := fixes.drop_nulls("lon")).is_empty():
        raise PlacekindError("No decision changes a place on the map, so there is no task.")
    fixes = fixes.with_columns(old=_tags(fixes["label"]), new=_tags(fixes["suggested"]))
    is_vague = pl.any_horizontal(
        pl.col("element", "new").is_null(), pl.col("old").is_null() & pl.col("label").is_not_null()
    )
    if vague := len(fixes.filter(is_vague)):
        log.warning(
            f"{vague:,} of the {len(fixes):,} fixes lack an id such as node/123, or a category "
            "that is a tag. The tasks therefore only describe their fixes."
        )
    tasks = (_task(fix, not vague) for fix in fixes.iter_rows(named=True))
    return "".join(f"\x1e{json.dumps(task, ensure_ascii=False)}\n" for task in tasks)


def write_challenge(text: str, path: Path) -> None:
    with atomic(path) as draft:
        draft.write_bytes(text.encode())


def _tags(categories: pl.Series) -> pl.Series:
    """A bare value such as "cafe" stands for a tag, if only one kind has it."""
    tags = pl.DataFrame({"tag": shipped_kinds()}).with_columns(
        value=pl.col("tag").str.replace(".*=", "")
    )
    tags = tags.unique("value", keep="none")
    by_value = categories.replace_strict(tags["value"], tags["tag"], default=None)
    return categories.zip_with(categories.str.contains(TAG).fill_null(False), by_value)


def _task(fix: dict[str, Any], is_tag_fix: bool) -> dict[str, Any]:
    told = {"@id": fix["element"], "name": fix["name"]}
    told |= {"current_category": fix["label"], "suggested_category": fix["suggested"]}
    feature = {
        "type": "Feature",
        "geometry": {"type": "Point", "coordinates": [fix["lon"], fix["lat"]]},
        "properties": {key: value for key, value in told.items() if value},
    }
    task: dict[str, Any] = {"type": "FeatureCollection", "features": [feature]}
    if is_tag_fix:
        change = {"id": fix["element"], "operations": list(_operations(fix["old"], fix["new"]))}
        task["cooperativeWork"] = {
            "meta": {"version": 2, "type": 1},
            "operations": [{"operationType": "modifyElement", "data": change}],
        }
    return task


def _operations(old: str | None, new: str) -> Iterator[dict[str, Any]]:
    key, _, value = new.partition("=")
    yield {"operation": "setTags", "data": {key: value}}
    if old and (stale := old.partition("=")[0]) != key:
        yield {"operation": "unsetTags", "data": [stale]}
