"""Hold regions out of the world data, to tune on. Nothing is tuned on the benchmark cities.

Writes OUT/train.parquet, and OUT/regions/COUNTRY.parquet in the layout of those cities.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

from placekind.geo.points import grid_cells, to_points

COUNTRIES = [
    "AR",
    "BE",
    "BR",
    "CH",
    "DE",
    "FR",
    "GB",
    "GR",
    "HU",
    "IT",
    "JP",
    "KR",
    "NL",
    "PH",
    "PL",
    "PT",
    "TR",
    "TW",
    "US",
    "ZA",
]
CITY_METRES, MARGIN_METRES, MIN_ROWS = 12_000, 60_000, 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("world", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    (arguments.out / "regions").mkdir(parents=True, exist_ok=True)
    world = pl.read_parquet(arguments.world / "*.parquet")
    points = to_points(world["lon"].to_numpy(), world["lat"].to_numpy())
    cells = world.with_columns(
        cell=grid_cells(points, 2 * MARGIN_METRES) @ [1, 1e4]
    ).with_row_index()
    kept = np.ones(len(world), bool)
    for country in COUNTRIES:
        own = cells.filter("from_tiles", country=country)
        sizes = own["cell"].value_counts().sort("count", "cell", descending=True)
        # The third fullest cell has a city, and seldom the capital that holds most of the rows.
        inside = own.filter(cell=sizes["cell"][min(2, len(sizes) - 1)])
        small = inside.with_columns(
            cell=grid_cells(points[inside["index"]], CITY_METRES) @ [1, 1e4]
        )
        centre = points[small.filter(cell=small["cell"].mode().min())["index"]].mean(axis=0)
        metres = np.linalg.norm(points - centre, axis=1)
        kept &= metres > MARGIN_METRES
        city = world.filter(metres < CITY_METRES).filter("from_tiles")
        city = city.select("name", "lon", "lat", category=pl.col("tag").str.replace(".*=", ""))
        city = city.filter(pl.len().over("category") >= MIN_ROWS)
        is_test = np.random.default_rng(0).random(len(city)) < 0.2
        city = city.with_columns(split=np.where(is_test, "test", "train"))
        city.write_parquet(arguments.out / "regions" / f"{country}.parquet")
        print(country, len(city), city["category"].n_unique())
    world.filter(kept).write_parquet(arguments.out / "train.parquet")
    print(f"{kept.sum():,} rows are left to train on.")


if __name__ == "__main__":
    main()
