"""Time reading and writing each format, beside pandas and GeoPandas.

The file is Parquet with the columns name, lon and lat. Each run is a process that reads a table,
finds its positions, adds the columns that `annotate` does, and writes it. There is no model.
"""

import argparse
import resource
import tempfile
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
from measure import print_table, run_python

PAIRS = [
    *((form, form) for form in ("csv", "parquet", "jsonl", "json", "xlsx", "geojson", "gpkg")),
    *((form, "gpkg") for form in ("shp", "fgb", "kml")),
    ("csv", "geojson"),
    ("geojson", "csv"),
    ("gpkg", "geojson"),
]
ANSWERS = {
    "predicted_category": "cafe",
    "confidence": 0.7215,
    "needs_review": True,
    "alternatives": '{"bar": 0.21, "pub": 0.05}',
}
OURS = f"""
from placekind import open_table  # As a user imports it.
import sys, pathlib, polars as pl
from placekind.tables.files import write_chunks
from placekind.tables.frames import with_columns
from placekind.tables.positions import find_positions
from placekind.tables.rows import Source

def annotated(table):
    find_positions(table, {{}}, source.options)
    answers = {{name: pl.repeat(value, len(table)) for name, value in {ANSWERS}.items()}}
    return with_columns(table, pl.select(**answers))

source = Source.of(sys.argv[1])
tables = map(annotated, source.chunks(200_000).tables)
write_chunks(tables, pathlib.Path(sys.argv[2]), {{}}, source.options)
"""
PEER = f"""
import sys, pandas as pd
source, output = sys.argv[1:]
given, wanted = (path.rpartition(".")[2] for path in (source, output))
plain = dict(csv="csv", parquet="parquet", json="json", jsonl="json", xlsx="excel")
if given in plain:
    options = dict(lines=True) if given == "jsonl" else {{}}
    table = getattr(pd, "read_" + plain[given])(source, **options)
else:
    import geopandas
    table = geopandas.read_file(source, use_arrow=True)
table = table.assign(**{ANSWERS})
if wanted in plain:
    options = dict(orient="records", lines=wanted == "jsonl") if "json" in wanted else {{}}
    getattr(table, "to_" + plain[wanted])(output, index=False, **options)
else:
    import geopandas
    if given in plain:
        points = geopandas.points_from_xy(table.lon, table.lat, crs=4326)
        table = geopandas.GeoDataFrame(table, geometry=points)
    table.to_file(output, use_arrow=True)
"""


def places(file: Path, count: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    rows = pd.read_parquet(file, columns=["name", "lon", "lat"])
    rows = rows.sample(count, replace=count > len(rows), random_state=0, ignore_index=True)
    return rows.assign(
        ref=np.arange(count),
        category=rng.choice(["cafe", "bank", "school", None], count),
        address=[f"{n} High Street" for n in rng.integers(1, 5_000, count)],
        rating=rng.integers(10, 50, count) / 10,
    )


def save(rows: pd.DataFrame, path: Path) -> None:
    """Write a file as the peers do, so that no reader gets a file from its own writer."""
    match path.suffix:
        case ".csv":
            rows.to_csv(path, index=False)
        case ".parquet":
            rows.to_parquet(path)
        case ".xlsx":
            rows.to_excel(path, index=False)
        case ".json" | ".jsonl":
            rows.to_json(path, orient="records", lines=path.suffix == ".jsonl")
        case _:
            points = geopandas.points_from_xy(rows["lon"], rows["lat"], crs=4326)
            frame = geopandas.GeoDataFrame(rows.drop(columns=["lon", "lat"]), geometry=points)
            frame.to_file(path, driver="KML" if path.suffix == ".kml" else None)


def timed(script: str, source: Path, output: Path) -> str:
    def cpu_seconds() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    output.unlink(missing_ok=True)
    start = cpu_seconds()
    _, gigabytes = run_python("-c", script, source, output)
    return f"{cpu_seconds() - start:.2f} s, {gigabytes:.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--only", nargs="+", metavar="FORMAT", help="inputs, such as xlsx")
    arguments = parser.parse_args()
    rows, figures = places(arguments.file, arguments.rows), {"placekind": {}, "(Geo)pandas": {}}
    with tempfile.TemporaryDirectory() as scratch:
        for given, wanted in PAIRS:
            if given in (arguments.only or [given]):
                source, output = Path(scratch, f"in.{given}"), Path(scratch, f"out.{wanted}")
                if not source.exists():
                    save(rows, source)
                for times, script in zip(figures.values(), (OURS, PEER), strict=True):
                    times[f".{given} to .{wanted}"] = timed(script, source, output)
    print_table(f"{arguments.rows:,} places: CPU time, peak memory", figures)


if __name__ == "__main__":
    main()
