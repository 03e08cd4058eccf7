"""CoVLA's human evaluation: raters judge two methods' predictions, blind."""

import random
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from placekind.errors import PlacekindError
from placekind.review.annotated import Annotated
from placekind.review.context import Context
from placekind.review.store import Rating, Store

SAMPLE = 200  # As in the paper.
QUESTIONS = {"correct": "accuracy", "coherent": "coherence"}
_RATING_TYPES = (pl.String, pl.String, pl.String, pl.Int8, pl.Int8)


class Comparison:
    """A blind rating of two methods. Where they agree on a row, one mark counts for both."""

    def __init__(
        self,
        context: Context,
        methods: Mapping[str, Annotated],
        store: Store,
        sample: int = SAMPLE,
        seed: int = 0,
    ) -> None:
        self._context, self._store, self._seed = context, store, seed
        self._methods = list(methods)
        both = pl.DataFrame({"row_key": context.table.keys}).with_row_index("row")
        for number, table in enumerate(methods.values()):
            answers = {"row_key": table.keys, str(number): table.answers["predicted_category"]}
            both = both.join(pl.DataFrame(answers).drop_nulls(), "row_key")
        if both.is_empty():
            raise PlacekindError(
                "No row has a prediction in both tables. Annotate the same table with each method."
            )
        drawn = np.random.default_rng(seed).permutation(len(both))[:sample]
        self._both, self.size = both, len(drawn)
        self._sample = both.sort("row_key")[drawn]  # Whatever order the files are in.

    def next_open(self, rater: str) -> int | None:
        _, rated = self._marks(rater)
        for position, (_, key, *categories) in enumerate(self._sample.rows()):
            if any((key, category) not in rated for category in categories):
                return position
        return None

    def show(self, rater: str, position: int) -> dict[str, Any]:
        rater, rated = self._marks(rater)
        row, key, categories = self._item(rater, position)
        shown = {"number": position, "rows": self.size, "categories": categories}
        marks = [rated.get((key, category)) for category in categories]
        return self._context.describe(row) | shown | {"marks": marks}

    def rate(self, rater: str, position: int, marks: Sequence[tuple[bool, bool]]) -> None:
        """Store whether each of a row's categories, as shown, is correct and is coherent."""
        if self.next_open(rater) is None:
            raise PlacekindError("You have rated every row, so your marks are final.")
        rater, _ = self._marks(rater)
        _, key, categories = self._item(rater, position)
        if len(marks) != len(categories):
            raise PlacekindError(f"This row needs marks for {len(categories)} predictions.")
        pairs = zip(categories, marks, strict=True)
        self._store.rate([Rating(rater, key, category, *mark) for category, mark in pairs])

    def scores(self) -> pl.DataFrame:
        """Give each method's share of marks that say yes, in %, and the raters' agreement.

        Each row that a rater marked for both methods counts, whichever sample it came up in.
        """
        schema = dict(zip(Rating._fields, _RATING_TYPES, strict=True))
        ratings, table = pl.DataFrame(self._store.ratings(), schema, orient="row"), []
        predicted = (self._both.select("row_key", category=column) for column in ("0", "1"))
        each = [rows.join(ratings, ["row_key", "category"]) for rows in predicted]
        for method, rated, other in zip(self._methods, each, reversed(each), strict=True):
            marks = rated.join(other, ["rater", "row_key"], "semi")
            line: dict[str, Any] = {"method": method, "rows": marks["row_key"].n_unique()}
            line["raters"] = marks["rater"].n_unique()
            for question, name in QUESTIONS.items():
                line[name] = marks.select((100 * pl.col(question).mean()).round(1)).item()
                line[f"{name}_agreement"] = agreement(marks["row_key"], marks[question])
            table.append(line)
        return pl.DataFrame(table)

    def _marks(self, rater: str) -> tuple[str, dict[tuple[str, str], tuple[bool, bool]]]:
        """Give a rater's name as it was first typed, and their marks by row and category."""
        ratings = self._store.ratings()
        names = {rating.rater for rating in ratings if rating.rater.casefold() == rater.casefold()}
        rater = rater if rater in names else min(names, default=rater)
        marks = (rating for rating in ratings if rating.rater == rater)
        return rater, {(r.row_key, r.category): (r.correct, r.coherent) for r in marks}

    def _item(self, rater: str, position: int) -> tuple[int, str, list[str]]:
        if not 0 <= position < len(self._sample):
            raise PlacekindError(f"The sample has no position {position}.")
        row, key, *predicted = self._sample.row(position)
        categories = sorted(set(predicted))
        random.Random(f"{self._seed} {rater.casefold()} {key}").shuffle(categories)
        return row, key, categories


def agreement(items: pl.Series, marks: pl.Series) -> float | None:
    """Give Krippendorff's alpha for marks of 0 and 1. Full agreement is 1, and chance's is 0.

    It allows for raters who have not finished. It is None until marks overlap, and vary.
    """
    by_item = pl.DataFrame({"item": items, "mark": marks}).group_by("item")
    counts = by_item.agg(yes=pl.col("mark").sum(), all=pl.len()).filter(pl.col("all") > 1)
    yes, every = counts.select("yes", "all").to_numpy().astype(float).T
    by_chance = yes.sum() * (every - yes).sum()
    if not by_chance:
        return None
    observed = (yes * (every - yes) / (every - 1)).sum()
    return round(float(1 - (every.sum() - 1) * observed / by_chance), 3)
