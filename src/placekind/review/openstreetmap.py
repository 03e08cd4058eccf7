"""Take fixes back to OpenStreetMap, where mappers confirm each. Nothing here uploads anything."""

import json
import re
from typing import Any
from urllib.parse import urlencode

import polars as pl

from placekind.errors import PlacekindError
from placekind.knowledge.kinds import shipped_kinds
from placekind.progress import log
from placekind.review.annotated import Annotated
from placekind.review.export import latest_decisions, old_labels
from placekind.review.store import Decision
from placekind.tables.frames import Table, column_at, column_names
from placekind.tables.nested import cells_of
from placekind.tables.reviewed import text_column
from placekind.tables.tags import CATEGORY_KEYS, PLACE_VALUES, TAG_COLUMNS

TYPES = {"n": "node", "w": "way", "r": "relation"}
TYPE = "node|way|relation|n|w|r"
# As placekind, Overpass, QuickOSM, QuackOSM and GDAL name them.
ID_HEADERS = ("osm_id", "osmid", "@id", "::id", "full_id", "feature_id")
TYPE_HEADERS = ("osm_type", "element_type", "element", "@type", "::type", "type")
MARGIN_DEGREES = 0.0005

# Columns that are tags, in a table that has one for each key.
KIND_KEYS = (*CATEGORY_KEYS, *PLACE_VALUES, "sport", "cuisine", "religion", "brand", "dispensing")
# A place has one of these in place of another. `sport=tennis` or `historic=castle` come on top.
REPLACEABLE = r"(amenity|shop|office|craft|healthcare|tourism)=(?!attraction|viewpoint)[\w-]+"
# Keys that stay true whatever kind of place it is.
NEUTRAL_KEYS = (
    r"(\w+_)?name|addr|contact|phone|email|website|opening_hours|wheelchair|level|building|payment"
    r"|operator|internet_access|check_date|source|note|fixme|start_date|air_conditioning"
)
# Kinds that are mapped alike, with the further keys that suit them all.
FAMILIES = {
    "amenity=(restaurant|cafe|fast_food|bar|pub|biergarten|food_court|ice_cream)": (
        "cuisine|diet|takeaway|delivery|outdoor_seating|indoor_seating|smoking|toilets"
    ),
    "tourism=(hotel|hostel|motel|guest_house|apartment|chalet)": "rooms|beds|smoking",
    "shop=(?!optician|hearing_aids).+": "delivery",  # Those two often have `healthcare` too.
    "office=(?!government|diplomatic|physician|therapist).+": "",
    "craft=.+": "",
}


def elements(table: Table) -> pl.Series:
    """Name each row as "node/123", or give null where the table lacks its type or number."""

    def cells(header: str) -> pl.Expr:
        if header not in column_names(table):  # One null spares each pattern a pass over the rows.
            return pl.lit(None, pl.String)
        return pl.lit(text_column(table, header)).str.to_lowercase()

    kind = pl.coalesce(cells(h).str.extract(f"^({TYPE})$") for h in TYPE_HEADERS)
    spellings = [
        "way" + cells("osm_way_id"),
        *map(cells, ID_HEADERS),
        cells("id").str.extract("(.*/.*)"),  # One such as "w12" may be anybody's.
        *(kind + cells(header) for header in (*ID_HEADERS, "id")),
    ]
    found = pl.coalesce(text.str.extract(rf"^((?:{TYPE})/?[1-9]\d*)$") for text in spellings)
    name = found.str.head(1).replace_strict(TYPES, default=None)
    rows = pl.select(row=pl.int_range(len(table)))
    return rows.with_columns(element=name + "/" + found.str.extract(r"(\d+)"))["element"]


def editor_links(element: str | None, lon: float, lat: float) -> dict[str, str]:
    """Make links that open a place in an editor. JOSM must have its remote control on."""
    kind, _, number = (element or "").partition("/")
    in_id = urlencode({"editor": "id"} | ({kind: number} if element else {}))
    if element:  # By its id: a box around the centre of a large way holds none of its nodes.
        in_josm = f"load_object?objects={kind[0]}{number}&relation_members=true"
    else:
        in_josm = (
            f"load_and_zoom?left={lon - MARGIN_DEGREES:.6f}&right={lon + MARGIN_DEGREES:.6f}"
            f"&bottom={lat - MARGIN_DEGREES:.6f}&top={lat + MARGIN_DEGREES:.6f}"
        )
    return {
        "iD": f"https://www.openstreetmap.org/edit?{in_id}#map=19/{lat:.6f}/{lon:.6f}",
        "JOSM": f"http://127.0.0.1:8111/{in_josm}",
    }


def challenge(table: Annotated, decisions: list[Decision]) -> str:
    """Write a MapRoulette task for each place that a review changed, as line-by-line GeoJSON."""
    if not table.holds_places:
        raise PlacekindError("A MapRoulette challenge is made of places, and these are posts.")
    element, decided = elements(table.opened.table), latest_decisions(table, decisions)
    fixes = table.rows.select("name", "lon", "lat").with_columns(
        element=element,
        # A second row for the element is a second label. A label that was cut is not its tag.
        is_whole=element.is_not_null() & element.is_unique() & (not table.level),
        old=old_labels(table, decided),
        new=decided["category"].fill_null(table.rows["category"]),
    )
    is_changed = pl.col("new").ne_missing(pl.col("old").str.replace(r"\|.*", ""))
    fixes = fixes.with_row_index("row").drop_nulls("new").filter(is_changed)
    if unplaced := fixes["lon"].null_count():
        log.warning(f"Leaving out {unplaced:,} fixes for places that have no position.")
    if (fixes := fixes.drop_nulls("lon")).is_empty():
        raise PlacekindError("No decision changes a place on the map, so there is no task.")
    tags = _tags(table.opened.table, fixes["row"])
    tasks = [_task(fix, *seen) for fix, seen in zip(fixes.to_dicts(), tags, strict=True)]
    if plain := sum("cooperativeWork" not in task for task in tasks):
        log.info(f"{plain:,} of the {len(tasks):,} tasks need a mapper to edit the tags by hand.")
    return "".join(f"\x1e{json.dumps(task, ensure_ascii=False)}\n" for task in tasks)


def _tags(table: Table, rows: pl.Series) -> list[tuple[dict[str, Any], bool]]:
    """Give the tags that the table shows of each row, and whether those are all that it has."""
    found: list[tuple[dict[str, Any], bool]] = [({}, False) for _ in rows]
    for at, header in enumerate(column_names(table)):
        if header not in (*KIND_KEYS, *TAG_COLUMNS):
            continue
        for number, cell in enumerate(cells_of(column_at(table, at)[rows])):
            tags, has_all = found[number]
            is_object = header in TAG_COLUMNS and isinstance(cell, dict)
            more = {k: v for k, v in (cell if is_object else {header: cell}).items() if v}
            found[number] = tags | more, has_all or (is_object and bool(more))
    return found


def _as_tag(category: str | None) -> str | None:
    """Find the tag that a category is. A bare "cafe" stands for the only tag with that value."""
    tags = [tag for tag in shipped_kinds() if category in (tag, tag.partition("=")[2])]
    return tags[0] if len(tags) == 1 and re.fullmatch(REPLACEABLE, tags[0]) else None


def _operations(
    label: str | None, category: str, tags: dict[str, Any], has_all_tags: bool
) -> list[dict[str, Any]]:
    """List the edits that turn `label` into `category`, if they are whole and harmless.

    Nothing but the label may be overwritten, and no tag that stays may speak of the old kind.
    """
    old, new = _as_tag(label), _as_tag(category)
    if not new or (label and not old) or old == new:
        return []
    (key, _, value), (old_key, _, old_value) = new.partition("="), (old or "").partition("=")
    family = next((kinds for kinds in FAMILIES if re.fullmatch(kinds, new)), "")
    if not has_all_tags:  # Only within a family are the tags that we cannot see likely to hold.
        if not (old and re.fullmatch(family, old)):
            return []
        tags = {old_key: old_value} | tags
    if old and tags.get(old_key) != old_value:
        return []
    harmless = f"({NEUTRAL_KEYS}|{FAMILIES.get(family, '')})(:.+)?"
    staying = (k for k, v in tags.items() if k != old_key and (k, v) != (key, "yes"))
    if not all(re.fullmatch(harmless, other) for other in staying):
        return []
    operations = [{"operation": "setTags", "data": {key: value}}]
    removal = [{"operation": "unsetTags", "data": [old_key]}] if old and old_key != key else []
    return [*operations, *removal]


def _task(fix: dict[str, Any], tags: dict[str, Any], has_all_tags: bool) -> dict[str, Any]:
    told = {"@id": fix["element"], "name": fix["name"]}
    told |= {"current_category": fix["old"], "suggested_category": fix["new"]}
    feature = {
        "type": "Feature",
        "geometry": {"type": "Point", "coordinates": [fix["lon"], fix["lat"]]},
        "properties": {key: value for key, value in told.items() if value},
    }
    task: dict[str, Any] = {"type": "FeatureCollection", "features": [feature]}
    if fix["is_whole"] and (edits := _operations(fix["old"], fix["new"], tags, has_all_tags)):
        change = {"id": fix["element"], "operations": edits}
        task["cooperativeWork"] = {
            "meta": {"version": 2, "type": 1},
            "operations": [{"operationType": "modifyElement", "data": change}],
        }
    return task
