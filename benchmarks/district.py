"""Cut a district out of a city: the places nearest to its middle, in their order."""

import argparse

import numpy as np
import polars as pl

from placekind.geo.points import to_points


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("city", help="a Parquet file with lon and lat")
    parser.add_argument("output")
    parser.add_argument("--places", type=int, default=2_000)
    arguments = parser.parse_args()
    city = pl.read_parquet(arguments.city)
    points = to_points(city["lon"].to_numpy(), city["lat"].to_numpy())
    metres = np.linalg.norm(points - np.median(points, axis=0), axis=1)
    nearest = np.sort(np.argsort(metres)[: arguments.places])
    city[nearest].write_parquet(arguments.output)
    print(f"{len(nearest):,} places within {metres[nearest].max():,.0f} m")


if __name__ == "__main__":
    main()
