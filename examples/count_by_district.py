"""Count central Helsinki's restaurants by district, with error bars, from 400 labels.

It writes a map of the counts and a report to build/, and compares the counts with the truth.
"""

from pathlib import Path

import polars as pl

import placekind

here = Path(__file__).parent
places = pl.read_csv(here / "helsinki.csv").sample(fraction=1, shuffle=True, seed=0)

# In a study you would label 400 random rows yourself. Here the other labels are hidden.
sample = places.with_columns(category=pl.when(pl.int_range(pl.len()) < 400).then("category"))

model = placekind.PlaceClassifier()
counts = model.count(sample, by=here / "districts.geojson")
placekind.write_table(model.summary.to_map(), "build/counts.geojson")
placekind.write_count_report(model.summary, "build/counts.html", "central Helsinki")

truth = model.count(places, by=here / "districts.geojson")  # With every label, counts are exact.
both = counts.join(truth.select("name", "category", truth="estimate"), ["name", "category"])
print(both.filter(category="restaurant").sort("name"))
