"""Count the rows of each category, with the model's errors corrected by a sample of labels."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from placekind.arrays import Bools, Floats, Ints
from placekind.errors import PlacekindError
from placekind.estimator.copies import first_copies
from placekind.estimator.model import Model
from placekind.geo.points import split_into_areas, to_points
from placekind.learning.counts import FALSE_ALARMS, Sums, corrected, differences
from placekind.learning.folds import FOLDS
from placekind.progress import Quiet, log, track
from placekind.tables.reviewed import BULK, CHOSEN, RANDOM, picked
from placekind.tables.values import folded, label_key

MIN_LABELS, MAX_GROUPS = 30, 1_000
MAX_SKIPPED = 0.2  # The rows that are hard to label are those that the model gets wrong.
AREAS, COMMONEST = 16, 30
COLUMNS = ("category", "estimate", "low", "high")
HOW_TO_SAMPLE = (
    f"For an interval, label {MIN_LABELS} or more rows chosen at random (400 is a good number), "
    "and no others."
)


@dataclass(frozen=True)
class Counts:
    kind: str
    table: pl.DataFrame  # A group's column, if any, and then `COLUMNS`.
    rows: pl.DataFrame  # Each row's label or likeliest `category`, and any `lon` and `lat`.
    labelled: int
    no_interval: str | None  # The reason.

    def __str__(self) -> str:
        counted = f"Counted {len(self.rows):,} {self.kind}, of which {self.labelled:,} have a label"
        return counted + (". `low` and `high` are a 95% interval." * (not self.no_interval))


def count(model: Model, rows: pl.DataFrame, groups: pl.Series | None) -> Counts:
    """A model that is not trained is cross-fitted: a row is predicted without its own fold."""
    if "category" not in rows.columns:
        rows = rows.with_columns(category=pl.lit(None, pl.String))
    names = pl.Series([""]) if groups is None else groups.unique().sort()
    if len(names) > MAX_GROUPS:
        raise PlacekindError(
            f"The column {names.name!r} has {len(names):,} values, and the limit for --by is "
            f"{MAX_GROUPS:,}."
        )
    numbers = np.zeros(len(rows), int) if groups is None else groups.rank("dense").to_numpy() - 1
    is_recorded = (picked(rows, RANDOM) & rows["category"].is_not_null()).sum() >= MIN_LABELS
    if is_recorded:  # The sample then corrects what was accepted unseen, as it does predictions.
        rows = rows.with_columns(rows["category"].set(picked(rows, BULK), None))
    is_labelled = rows["category"].is_not_null().to_numpy()
    drawn = picked(rows, RANDOM) if is_recorded else ~picked(rows, CHOSEN, BULK)
    in_sample = is_labelled & drawn.to_numpy()
    tally = _Tally(rows, numbers.astype(int), len(names), in_sample)
    for own, wanted in _models(model, rows):
        tally.add(own, wanted)
    sums, known = tally.sums(), tally.labels(is_labelled & ~in_sample)
    reason = _why_no_interval(model, rows, tally, is_recorded)
    blank = np.full_like(sums.labels, np.nan)
    figures = {"estimate": known + sums.labels + sums.others, "low": blank, "high": blank}
    if not reason:
        others = np.bincount(numbers[~is_labelled], minlength=len(names)).astype(float)
        estimate, low, high = (
            known + own for own in corrected(sums, max(int(in_sample.sum()), 1), others)
        )
        figures = {"estimate": estimate, "low": np.floor(low), "high": np.ceil(high)}
    else:
        log.warning(f"These counts are the model's own, with no interval: {reason} {HOW_TO_SAMPLE}")
    shape, categories = sums.labels.shape, pl.Series(tally.categories.values(), dtype=pl.String)
    group, category = np.indices(shape).reshape(2, -1)
    cells = {name: own.ravel().round() for name, own in figures.items()}
    table = pl.DataFrame({"category": categories[category], **cells}, nan_to_null=True)
    table = table.cast(dict.fromkeys(figures, pl.Int64))
    if groups is not None:
        table.insert_column(0, names[group].alias(names.name + "_group" * (names.name in COLUMNS)))
    order = np.lexsort((category, -cells["estimate"], group))
    shown = rows.select(pl.col("^lon|lat$"), pl.col("category").fill_null(categories[tally.best]))
    return Counts(model.kind, table[order], shown, int(is_labelled.sum()), reason)


def _models(model: Model, rows: pl.DataFrame) -> Iterator[tuple[Model, Ints]]:
    """Trained models, each with the rows that it predicts."""
    labels = rows["category"]
    if model.is_fitted or labels.count() < MIN_LABELS or not labels.has_nulls():
        is_ready = model.is_fitted or (len(rows) and not labels.has_nulls())
        yield model if is_ready else model.clone().fit(rows), np.arange(len(rows))
        return
    log.info(f"Predicting each of {labels.count():,} labelled rows by a model that never saw it.")
    # Not by category: a fold's labelled rows must be like its others.
    dealt = np.random.default_rng(model.options.seed).permutation(len(rows)) % FOLDS
    folds, quiet = dealt[first_copies(rows)], Quiet()
    for fold in track(range(FOLDS), "Counting", FOLDS):
        with quiet:
            wanted = np.flatnonzero(folds == fold)
            yield (
                model.clone(rows).fit(rows.with_columns(labels.clone().scatter(wanted, None))),
                wanted,
            )


class _Tally:
    """Adds up probabilities a batch at a time. Each fold's model may know other categories."""

    def __init__(
        self, rows: pl.DataFrame, groups: Ints, group_count: int, in_sample: Bools
    ) -> None:
        self.in_sample = in_sample
        self._rows, self.groups, self._group_count = rows, groups, group_count
        self.categories: dict[str, str] = {}  # By their keys.
        self._labels, self._parts = np.full(len(rows), -1), list[tuple[Ints, Floats]]()
        self.best, self.confidence = np.zeros(len(rows), int), np.zeros(len(rows))

    def add(self, model: Model, wanted: Ints) -> None:
        columns = self._numbers(pl.Series(model.categories, dtype=pl.String))
        rows = self._rows[wanted]
        self._labels[wanted] = self._numbers(rows["category"])
        if not (self._rows["category"].has_nulls() and len(rows)):
            return
        own, sums = (
            model.label_numbers(rows["category"]),
            np.zeros((4, self._group_count, len(columns))),
        )
        first = 0
        for chances in model.expected(rows.drop("category")):
            at, first = slice(first, first + len(chances)), first + len(chances)
            truth, is_labelled = (
                own[at, None] == np.arange(len(columns)),
                self._labels[wanted[at]] >= 0,
            )
            cells, shape = (
                (self.groups[wanted[at]], np.arange(len(chances))),
                (self._group_count, len(chances)),
            )
            labelled, others = (
                csr_array((1.0 * w, cells), shape)
                for w in (self.in_sample[wanted[at]], ~is_labelled)
            )
            # The labels' own part of the squared error is added later, for every category.
            sums[:2] += labelled @ chances, labelled @ (chances * (chances - 2 * truth))
            sums[2:] += others @ chances, others @ (chances * (1 - chances))
            self.best[wanted[at]] = columns[chances.argmax(axis=1)]
            self.confidence[wanted[at]] = chances.max(axis=1)
        self._parts.append((columns, sums))

    def labels(self, among: Bools) -> Floats:
        counts = np.zeros((self._group_count, len(self.categories)))
        np.add.at(counts, (self.groups[among], self._labels[among]), 1)
        return counts

    def sums(self) -> Sums:
        totals = np.zeros((5, self._group_count, len(self.categories)))
        totals[0] = self.labels(self.in_sample)
        for columns, sums in self._parts:
            totals[1:, :, columns] += sums
        totals[2] += totals[0]
        return Sums(*totals)

    def _numbers(self, labels: pl.Series) -> Ints:
        distinct = labels.drop_nulls().unique(maintain_order=True)
        for key, label in zip(label_key(distinct), distinct, strict=True):
            self.categories.setdefault(key, label)
        keys = pl.Series(self.categories.keys(), dtype=pl.String)
        numbers = label_key(labels).replace_strict(keys, range(len(keys)), default=-1)
        return numbers.fill_null(-1).cast(pl.Int64).to_numpy()


def _why_no_interval(
    model: Model, rows: pl.DataFrame, tally: _Tally, is_recorded: bool
) -> str | None:
    is_labelled, in_sample = rows["category"].is_not_null().to_numpy(), tally.in_sample
    if picked(rows, BULK).any() and not is_recorded:
        return "predictions were accepted in bulk, and too few random rows check them."
    if is_labelled.all():
        return None
    if in_sample.sum() < MIN_LABELS:
        how = " and were drawn at random" * bool(is_labelled.sum() > in_sample.sum())
        return f"{in_sample.sum() or 'no'} rows have a label{how}."
    if model.is_fitted and model.has_seen(rows.filter(in_sample))["rows"].mean() > 0.05:
        return "the model learned from these labels, so they cannot check it. Leave out --model."
    if is_recorded:
        skipped = 1 - in_sample.sum() / picked(rows, RANDOM).sum()
        return f"{skipped:.0%} of the random rows were skipped." if skipped > MAX_SKIPPED else None
    texts = folded(rows[model.text_column]).to_frame("text")
    copies = texts.select(pl.len().over("text"))[:, 0].to_numpy()
    traits = {
        "how often their text occurs": copies[:, None] > [1, 4],
        "what they seem to be": _commonest(tally.best),
        "how sure the model is of them": tally.confidence[:, None],
        "the groups that they are in": _commonest(tally.groups),
    }
    if "lon" in rows.columns:
        points = to_points(rows["lon"].to_numpy(), rows["lat"].to_numpy())
        areas = [_commonest(split_into_areas(points, count)) for count in (2, 4, AREAS)]
        traits["where they are"] = np.hstack(areas)
    least = FALSE_ALARMS / len(traits)
    pool = in_sample | ~is_labelled
    tests = {
        way: differences(own[pool].astype(np.float32), in_sample[pool])
        for way, own in traits.items()
    }
    if ways := [way for way, found in tests.items() if found.min() * len(found) < least]:
        return f"the labelled rows are no random sample. They differ in {', and in '.join(ways)}."
    return None


def _commonest(values: Ints) -> Bools:
    return np.asarray(values[:, None] == np.argsort(-np.bincount(values))[:COMMONEST])
