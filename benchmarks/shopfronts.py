"""Accuracy on photos of storefronts with no labels, and a simulation of what --photos adds.

A third of each set's names were used for tuning. The figures are for the others, unless --tuning.
"""

import argparse
import logging
import zlib
from pathlib import Path

import numpy as np
import polars as pl
from measure import print_table

import placekind
from placekind.places.signs import likeness, outline

# Each set, and a spot in its part of the world for the simulated streets.
SETS = {"mall-signs": (116.4, 39.9), "street-view": (-72.9, 41.3), "facades": (30.3, 59.9)}
SHOP_METRES, STREET_METRES, SHOPS_PER_STREET = 12, 100, 20
GPS_METRES, HEADING_DEGREES, UNMAPPED = 5, 15, 0.1


def read_set(folder: Path, for_tuning: bool) -> tuple[pl.DataFrame, list[str]]:
    table = pl.read_csv(folder / "photos.csv").select("image", "name", "category")
    table = table.with_columns(image=f"{folder.absolute()}/" + pl.col("image"))
    names = sorted(set(table["name"]), key=lambda name: zlib.crc32(name.encode()))
    is_tuning = pl.col("name").is_in(names[: len(names) // 3])
    return table.filter(is_tuning == for_tuning), sorted(set(table["category"]))


def percent(values) -> str:
    return f"{100 * np.mean(list(values)):.1f}" if len(values) else ""


def is_part(sign: str | None, name: str) -> bool:
    """Tell whether either is within the other, but for case, spaces and a misread letter."""
    shorter, longer = sorted([outline(sign or ""), outline(name)], key=len)
    return bool(sign) and (shorter in longer or likeness(sign, name) >= 80)


def from_photos(table: pl.DataFrame, categories: list[str]) -> dict[str, str]:
    classifier = placekind.PlaceClassifier(categories=categories)
    found = classifier.annotate(table.select("image"))
    is_right = found["predicted_category"] == table["category"]
    unflagged = is_right.filter(~found["needs_review"])
    by_name = classifier.predict(table.select("name")) == table["category"].to_numpy()
    # Labels for half the names, so that no chain is on both sides.
    is_labelled = pl.Series([zlib.adler32(name.encode()) % 2 == 0 for name in table["name"]])
    half = table.select("image", category=pl.when(is_labelled).then("category"))
    taught = classifier.fit_annotate(half)["predicted_category"] == table["category"]
    return {
        "Photos": str(len(table)),
        "Accuracy": percent(is_right),
        "Expected accuracy": percent(found["confidence"]),
        "Unflagged rows that are right": f"{unflagged.sum()} of {len(unflagged)}",
        "`sign_text` is the name or a part": percent(
            [*map(is_part, found["sign_text"], table["name"])]
        ),
        "Accuracy from the true name alone": percent(by_name),
        "On half the names, with no labels": percent(is_right.filter(~is_labelled)),
        "The same, with the other half labelled": percent(taught.filter(~is_labelled)),
    }


def simulated(table: pl.DataFrame, categories: list[str], origin, seed=0) -> dict[str, str]:
    """Make each photo a shop on a street's north side, photographed from across the street."""
    rng, count = np.random.default_rng(seed), len(table)
    street, number = np.divmod(rng.permutation(count), SHOPS_PER_STREET)
    metres = np.column_stack([number * SHOP_METRES, street * STREET_METRES])
    cameras = metres - np.outer(rng.uniform(5, 15, count), [0, 1])
    cameras += rng.normal(0, GPS_METRES, (count, 2))

    def located(spots: np.ndarray) -> pl.DataFrame:
        lon, lat = (origin + spots / 111_195 / [np.cos(np.radians(origin[1])), 1]).T
        return table.with_columns(lon=lon, lat=lat)

    headings = rng.normal(0, HEADING_DEGREES, count) % 360
    photos = located(cameras).select("lon", "lat", path="image", heading=headings)
    shops = located(metres).with_columns(is_named=rng.random(count) < 0.5)
    is_mapped = rng.random(count) >= UNMAPPED
    mapped, unmapped = shops.filter(is_mapped), shops.filter(~is_mapped)
    places = mapped.select("lon", "lat", name=pl.when("is_named").then("name"))

    figures = {}
    for title, given in (("no photos", None), ("with photos", photos)):
        found = placekind.PlaceClassifier(categories=categories, photos=given).annotate(places)
        is_right = found["predicted_category"] == mapped["category"]
        figures[f"Named places, {title}"] = percent(is_right.filter(mapped["is_named"]))
        figures[f"Nameless places, {title}"] = percent(is_right.filter(~mapped["is_named"]))
    figures["Expected accuracy / accuracy, with photos"] = (
        f"{percent(found['confidence'])} / {percent(is_right)}"
    )
    # The main sign of a place's own photo, read with no neighbours about.
    own = placekind.PlaceClassifier(categories=categories).annotate(mapped.select("image"))
    is_own = (found["sign_text"] == own["sign_text"]).fill_null(False)
    is_given = ~mapped["is_named"] & found["sign_text"].is_not_null()
    figures["Nameless places given a sign"] = f"{is_given.sum()} of {(~mapped['is_named']).sum()}"
    figures["Of those, given a neighbour's"] = str((is_given & ~is_own).sum())
    listed = {Path(path).name for path in placekind.unmatched_signs(places, photos)["image"]}
    lacking = {Path(path).name for path in unmapped["image"]}
    figures["Shops off the map that are listed"] = f"{len(listed & lacking)} of {len(lacking)}"
    figures["Shops on the map that are listed"] = f"{len(listed - lacking)} of {len(mapped)}"
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the sets")
    parser.add_argument("--tuning", action="store_true")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    sets = {name: read_set(arguments.data / name, arguments.tuning) for name in SETS}
    print_table("A photo is a place", {name: from_photos(*sets[name]) for name in SETS})
    print_table("Simulation", {name: simulated(*sets[name], SETS[name]) for name in SETS})


if __name__ == "__main__":
    main()
