"""Hide a fifth of central Helsinki's categories, fill them in, and compare with the truth."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl

SHOWN = 20

places = pl.read_csv(Path(__file__).with_name("helsinki.csv"))
hidden = pl.Series(np.random.default_rng(0).random(len(places)) < 0.2)
folder = Path("build/demo")
folder.mkdir(parents=True, exist_ok=True)
places.with_columns(places["category"].set(hidden, None)).write_csv(folder / "city.csv")

command = ["placekind", "places", "annotate", f"{folder}/city.csv", "-o", f"{folder}/out.csv"]
print("$", *command, flush=True)
subprocess.run([sys.executable, "-m", *command], check=True)

filled = pl.read_csv(folder / "out.csv").with_columns(truth=places["category"]).filter(hidden)
print(f"\n{'name':34}{'predicted':18}{'confidence':12}{'review':8}hidden truth")
for row in filled.sample(SHOWN, seed=0).sort("confidence", descending=True).iter_rows(named=True):
    print(
        f"{row['name'][:32]:34}{row['predicted_category']:18}{row['confidence']:<12.2f}"
        f"{'yes' if row['needs_review'] else '':8}{row['truth']}"
    )
right = filled["predicted_category"] == filled["truth"]
unflagged = right.filter(~filled["needs_review"])
print(
    f"\nRight: {right.sum()} of all {len(right)}, "
    f"and {unflagged.sum()} of the {len(unflagged)} that need no review."
    "\nPlaces © OpenStreetMap contributors, ODbL."
)
