"""Make src/placekind/geo/shifted_area.wkt: where GCJ-02 and BD-09 differ from WGS 84.

    npm pack world-atlas@2.0.2 && tar xzf world-atlas-2.0.2.tgz
    python scripts/derive_shifted_area.py package/countries-10m.json

That file is Natural Earth's countries at 1:10 million, which are in the public domain.
"""

import sys
from pathlib import Path

import pyogrio
import shapely

SHIFTED = ["China", "Hong Kong", "Macao"]
SEA_DEGREES = 0.5  # For the islands, bridges and new land that so small a map lacks.
TOLERANCE_DEGREES = 0.01

countries = pyogrio.read_dataframe(sys.argv[1], layer="countries")
shapes, is_shifted = shapely.make_valid(countries.geometry.values), countries["name"].isin(SHIFTED)
land = shapely.union_all(shapes[is_shifted])
near = land.buffer(SEA_DEGREES)
abroad = shapely.union_all(shapely.intersection(shapes[~is_shifted], near))
# A neighbour keeps a strip of its own sea, and the border on land stays where it is.
area = near.difference(abroad.buffer(0.05).difference(land.buffer(TOLERANCE_DEGREES)))
area = shapely.union_all([part for part in shapely.get_parts(area) if part.intersects(land)])
text = shapely.set_precision(area.simplify(TOLERANCE_DEGREES), 0.001).wkt
(Path(__file__).parents[1] / "src/placekind/geo/shifted_area.wkt").write_text(text + "\n")
