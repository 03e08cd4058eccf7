"""Derive the table of terms and brands that ships in placekind/knowledge.

    npm install --prefix build name-suggestion-index @openstreetmap/id-tagging-schema
    python scripts/derive_terms.py build/node_modules

A concept is an OpenStreetMap tag such as "amenity=fast_food", or a kind of one, such as
"amenity=fast_food/pizza". Each row gives a text for a concept: its "name" in a language, another
"term" for it, the "trait" that a place of it may have, such as a cuisine, or a "brand". Its
locale is a language or, for a brand, a country. A brand of many countries has none.
"""

import argparse
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from placekind.tables.tags import category_of

FOLDER = Path(__file__).parents[1] / "src/placekind/knowledge"
# Not points of interest, but users' own lists have such categories.
OTHER_KEYS = ("landuse", "natural", "place", "waterway", "building")
# The fields whose values often stand in a place's name, and the concept that they suggest.
TRAITS = {
    "cuisine": "amenity=restaurant",
    "religion": "amenity=place_of_worship",
    "denomination": "amenity=place_of_worship",
    "sport": "leisure=sports_centre",
    "clothes": "shop=clothes",
    "beauty": "shop=beauty",
    "healthcare/speciality": "amenity=doctors",
}
# "au" and "au-vic.geojson" give "au". Wider areas, such as "001" and "eu", give nothing.
COUNTRY = r"^(?:(?!eu)([a-z]{2})(?:-.*)?|.*)$"
NAME_TAG = r"(name|brand|alt_name|short_name)(:[a-z]{2,3}(-\w+)?)?"

Row = tuple[str, str, str, str]  # Concept, kind, locale, text.


def read(path: Path) -> dict:
    return json.loads(path.read_bytes())


def concept_of(preset_id: str, preset: dict) -> str | None:
    tags = {key: value for key, value in preset["tags"].items() if value != "*"}
    wider = {key: value for key, value in preset.get("addTags", {}).items() if value != "*"}
    others = (f"{key}={tags[key]}" for key in OTHER_KEYS if tags.get(key, "yes") != "yes")
    tag = category_of(tags | wider) or next(others, None)
    if not tag or preset_id.startswith(("@", "disused", "demolished")) or "replacement" in preset:
        return None
    last = preset_id.rpartition("/")[2]
    is_a_kind = len(tags) > 1 and tag.partition("=")[0] in tags and not tag.endswith(f"={last}")
    return f"{tag}/{last}" if is_a_kind else tag


def terms(schema: Path, cuisines: dict[str, str]) -> Iterator[Row]:
    presets = read(schema / "dist/presets.json")
    concepts = {preset_id: concept_of(preset_id, p) for preset_id, p in presets.items()}
    for path in sorted(schema.glob("dist/translations/*.min.json")):
        locale = path.name.partition(".")[0]
        language = re.split("[-@]", locale)[0]
        translated = read(path).get(locale, {}).get("presets", {}) if locale != "index" else {}
        for preset_id, texts in translated.get("presets", {}).items():
            if concept := concepts.get(preset_id):
                names = [texts.get("name", ""), *texts.get("aliases", "").splitlines()]
                others = re.split("[,，、،]", texts.get("terms", ""))
                yield from ((concept, "name", language, n) for ns in names for n in ns.split(" / "))
                yield from ((concept, "term", language, term) for term in others)
        for field, concept in TRAITS.items():
            options = translated.get("fields", {}).get(field, {}).get("options", {})
            for value, option in options.items():
                title = option if isinstance(option, str) else option.get("title", "")
                usual = cuisines.get(value) if field == "cuisine" else None
                yield usual or concept, "trait", language, title


def brand_items(index: Path) -> list[dict]:
    groups = read(index / "dist/json/nsi.min.json")["nsi"].items()
    items = (i for path, group in groups if path.startswith("brands/") for i in group["items"])
    return [item for item in items if category_of(item["tags"])]


def brands(items: list[dict]) -> Iterator[Row]:
    for item in items:
        names = [text for key, text in item["tags"].items() if re.fullmatch(NAME_TAG, key)]
        areas = (str(area) for area in item["locationSet"].get("include", []))
        countries = {re.sub(COUNTRY, r"\1", area) for area in areas}
        for name in ";".join([*names, *item.get("matchNames", [])]).split(";"):
            for country in sorted(countries):
                yield category_of(item["tags"]), "brand", country.replace("fx", "fr"), name


def cuisines_served_elsewhere(items: list[dict]) -> dict[str, str]:
    """Where nearly all the brands of a cuisine are of one concept, as cafés are for coffee."""
    concepts = defaultdict(Counter)
    for item in items:
        for cuisine in item["tags"].get("cuisine", "").split(";"):
            concepts[cuisine][category_of(item["tags"])] += 1
    return {
        cuisine: concept
        for cuisine, counts in concepts.items()
        for concept, count in counts.most_common(1)
        if count > 0.7 * (counts.total() + 1)
    }


def credit(package: Path) -> str:
    about = read(package / "package.json")
    licence = (package / "LICENSE.md").read_text(encoding="utf-8").replace("## ", "")
    return f"\n## {about['name']} {about['version']}\n\n{licence.strip()}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", type=Path, help="the node_modules folder")
    modules = parser.parse_args().modules
    schema, index = modules / "@openstreetmap/id-tagging-schema", modules / "name-suggestion-index"
    items = brand_items(index)
    rows = [*terms(schema, cuisines_served_elsewhere(items)), *brands(items)]
    table = pl.DataFrame(rows, ["concept", "kind", "locale", "text"], orient="row")
    table = table.with_columns(pl.col("text").str.strip_chars().str.to_lowercase())
    # What translators were shown in place of a translation, and names that point at other presets.
    table = table.filter(~pl.col("text").str.contains(r"^$|[<{]|.{60}"))
    is_brand = pl.col("kind") == "brand"
    table = table.filter(pl.struct("concept", "locale", "text", is_brand).is_first_distinct())
    table.sort("kind", "locale", "concept", "text").write_parquet(
        FOLDER / "terms.parquet", compression_level=22, statistics=False, row_group_size=len(table)
    )
    (FOLDER / "CREDITS.md").write_text(
        "# Credits\n\n`terms.parquet` is derived from these two packages, by the project's "
        f"`scripts/derive_terms.py`.\n{credit(schema)}{credit(index)}",
        encoding="utf-8",
    )
    print(table.group_by("kind").len(), f"{table['concept'].n_unique()} concepts")


if __name__ == "__main__":
    main()
