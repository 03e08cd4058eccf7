"""How often `convert` agrees with mappers, from Overture's labels alone: python crosswalk.py COUNTS

The mappers' table is that of `pip install overturetoosm`. COUNTS is a table of each `old_category`
and its number of `places`. A label is scored if the table gives it a tag that `convert` can give.
"""

import logging
import sys

import polars as pl
from overturetoosm.resources import places_tags

import placekind
from placekind.knowledge.world import World

logging.disable(logging.WARNING)
kinds = set(World.load().kinds)
wanted = {
    label: {"=".join(tag) for tag in tags.items()} & kinds for label, tags in places_tags.items()
}
table = placekind.convert(
    pl.DataFrame({"category": [label for label in wanted if wanted[label]]})
).table
is_right = pl.Series(
    [tag in wanted[label] for label, tag in table["category", "predicted_category"].rows()]
)
counts = table["category"].replace_strict(
    *pl.read_csv(sys.argv[1])["old_category", "places"], default=0
)
print("| Labels | Right | Right, weighted by places | Unflagged | Of those, right |")
shares = (
    is_right.mean(),
    counts.filter(is_right).sum() / counts.sum(),
    1 - table["needs_review"].mean(),
    is_right.filter(~table["needs_review"]).mean(),
)
print(f"| {len(table):,} |", *(f"{100 * share:.1f} |" for share in shares))
