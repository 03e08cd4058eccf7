"""Count the rows of each category, with the model's errors corrected by a sample of labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
import pyarrow as pa
from scipy.sparse import csr_array

from placekind.arrays import Bools, Floats, Ints
from placekind.errors import PlacekindError, some
from placekind.estimator.copies import first_copies
from placekind.estimator.labels import MAX_NEW_LABELS
from placekind.estimator.model import Model
from placekind.geo.points import split_into_areas, to_points
from placekind.learning.counts import Interval, Sums, corrected, p_values, raked, rounded, scaled_to
from placekind.learning.folds import FOLDS
from placekind.progress import Quiet, log, track
from placekind.tables.reviewed import BULK, CHOSEN, RANDOM, picked
from placekind.tables.values import folded

if TYPE_CHECKING:
    from placekind.estimator.groups import Polygons

MIN_SAMPLE, MAX_GROUPS = 30, 1_000
MAX_SKIPPED = 0.2  # The rows that are hard to label are those that the model gets wrong.
MAX_LEARNED = 0.05  # The share of a sample that a trained model may have learned from.
# A sample is refused if a random one would differ so much from the rest only this often.
FALSE_ALARMS = 0.002
AREA_COUNTS, COMMONEST = (2, 4, 16), 30
# If more than this share of the rows seem to be off the user's list, they get a row of their own.
MAX_OFF_LIST, OFF_LIST = 0.5, "(none of these)"
CANNOT_TELL = "(cannot tell)"
MAX_LISTED = 100  # With more categories and no intervals, the counts of 0 are left out.
MANY_LABELS, FEW_FOLDS = 1_000, 3  # With so many labels, more folds hardly narrow the intervals.


class Origin(IntEnum):
    """Where a row's label came from. The last three are from the review page."""

    NONE, NO_CLUE = range(2)  # No label, and for the second no clue to one either.
    FILE, RANDOM, CHOSEN, BULK = range(2, 6)


@dataclass(frozen=True)
class Counts:
    """What a run of `count` found."""

    kind: str
    method: str
    table: pl.DataFrame  # The groups' column, if any, and category, estimate, low and high.
    overall: pl.DataFrame  # The same for all groups together.
    rows: pl.DataFrame  # Each row's label or likeliest `category`, and any `lon` and `lat`.
    labelled: int
    sample: int  # The labels that corrected the counts.
    rechecked: int  # Labels that were accepted in bulk, and so were corrected like predictions.
    no_interval: str | None  # The reason.
    polygons: "Polygons | None" = None  # If the groups are those.

    def to_map(self) -> pa.Table:
        """Give a row for each polygon, with its shape, its total and a column for each category."""
        from placekind.tables.geometry import with_shapes  # Slow to import.

        if not self.polygons:
            raise PlacekindError("A map of counts needs polygons. Give a file of them to --by.")
        group = self.table.columns[0]
        totals = self.table.group_by(group).agg(pl.sum("estimate")).sort(group)
        names, total = totals[group].alias(self.polygons.names.name), totals["estimate"]
        km2 = names.replace_strict(self.polygons.names, self.polygons.km2, default=None)
        columns = [names, km2.round(4).alias("km2"), total.alias("total")]
        columns.append((total / km2).round(2).alias("per_km2"))
        for name in self.overall.filter(pl.col("estimate") > 0)["category"]:
            found = totals.select(group).join(self.table.filter(category=name), group, "left")
            found = found.sort(group)
            columns.append(found["estimate"].fill_null(0).alias(name))
            columns += [found[end].alias(f"{name}_{end}") for end in ("low", "high") if self.sample]
        shapes = dict(zip(self.polygons.names, self.polygons.shapes, strict=True))
        table = pa.table([c.to_arrow() for c in columns], names=[c.name for c in columns])
        return with_shapes(table, [*map(shapes.get, names)], self.polygons.crs)

    def __str__(self) -> str:
        counted = f"Counted {len(self.rows):,} {self.kind}, of which {self.labelled:,} have a label"
        if not self.sample:
            return f"{counted}." if self.no_interval else f"{counted}, so the counts are exact."
        return (
            f"{counted}. A random sample of {self.sample:,} labels corrected the counts, and `low` "
            "and `high` are a 95% interval."
        )


def count(
    model: Model, rows: pl.DataFrame, groups: pl.Series | None, polygons: "Polygons | None" = None
) -> Counts:
    """Count clean `rows`, overall and in `groups`, which gives each row's group by any rule."""
    if "category" not in rows.columns:
        rows = rows.with_columns(category=pl.lit(None, pl.String))
    names, numbers = None, np.zeros(len(rows), int)
    if groups is not None:
        kind = groups.dtype  # An Enum has the empty groups too.
        kind = kind if isinstance(kind, pl.Enum) else pl.Enum(groups.unique().sort())
        if len(names := kind.categories.alias(groups.name)) > MAX_GROUPS:
            raise PlacekindError(
                f"By {names.name!r} there are {len(names):,} groups, and the limit for --by is "
                f"{MAX_GROUPS:,}."
            )
        numbers = groups.cast(kind).to_physical().to_numpy().astype(int)
    tally = _Tally(model, model.prepare(rows), numbers, 1 if names is None else len(names))
    sampled, reason = _choose_sample(model, rows, tally)
    categories = tally.categories
    if sampled:
        overall, by_group = _corrected(tally, sampled)
    else:
        categories, estimate = _uncorrected(tally, is_listed=bool(model.given))
        bound = np.full_like(estimate, np.nan) if reason else estimate
        by_group = Interval(estimate, bound, bound)
        overall = Interval._make(part.sum(axis=0, keepdims=True) for part in by_group)
    if reason:
        log.warning(
            f"These counts are the model's, with no interval: {reason} For an interval, label "
            f"{MIN_SAMPLE} or more rows chosen at random (400 is a good number), and no others."
        )
    table = _table(by_group, categories, names)
    if polygons:
        km2 = table[:, 0].replace_strict(polygons.names, polygons.km2, default=None)
        table = table.with_columns(per_km2=(pl.col("estimate") / km2).round(2))
    return Counts(
        model.kind,
        model.options.method,
        table,
        _table(overall, categories, None),
        rows.select(pl.col("^lon|lat$"), pl.col("category").fill_null(categories[tally.best])),
        labelled=rows["category"].count(),
        sample=int(np.isin(tally.origins, sampled).sum()),
        rechecked=int((tally.origins == Origin.BULK).sum()) if sampled else 0,
        no_interval=reason,
        polygons=polygons,
    )


class _Tally:
    """The labels and predicted probabilities of a table, summed by origin, group and category."""

    def __init__(self, model: Model, rows: pl.DataFrame, groups: Ints, group_count: int) -> None:
        labels = rows["category"]
        self.groups, self.origins = groups, _origins(rows)
        self.best, self.confidence = np.zeros(len(rows), int), np.zeros(len(rows))
        if model.given:
            _check_labels(model, labels, allowed_share=0)
        folds = _trained_models(model, rows, self.origins)
        trained, _ = first = next(folds)
        if trained.categories:
            _check_labels(trained, labels, MAX_NEW_LABELS)
        numbers = trained.label_numbers(labels).copy()
        is_new = (numbers < 0) & labels.is_not_null().to_numpy()
        new = labels.filter(is_new)
        numbers[is_new] = len(trained.categories) + new.rank("dense").to_numpy() - 1
        self.categories = pl.Series([*trained.categories, *new.unique().sort()], dtype=pl.String)

        shape, self._labels = (len(Origin), group_count), numbers
        self._sums = Sums(np.zeros((*shape, 1)), *np.zeros((4, *shape, len(self.categories))))
        for trained, wanted in chain([first], folds):
            batches = trained.expected(rows[wanted].drop("category")) if len(wanted) else ()
            for probabilities, cannot_tell in batches:
                batch, wanted = np.split(wanted, [len(probabilities)])
                self.origins[batch[cannot_tell & (numbers[batch] < 0)]] = Origin.NO_CLUE
                self._add(batch, probabilities)
        np.add.at(self._sums.rows, (self.origins, groups), 1)
        np.add.at(self._sums.labels, (self.origins, groups, numbers), numbers >= 0)

    def sums(self, *origins: Origin) -> Sums:
        return Sums._make(part[[*origins]].sum(axis=0) for part in self._sums)

    def _add(self, rows: Ints, probabilities: Floats) -> None:
        self.best[rows], self.confidence[rows] = probabilities.argmax(1), probabilities.max(1)
        origins, groups, labels = self.origins[rows], self.groups[rows], self._labels[rows]
        cells, cell_of_row = np.unique([origins, groups], axis=1, return_inverse=True)
        members = csr_array((np.ones(len(rows)), (cell_of_row.ravel(), np.arange(len(rows)))))
        width = probabilities.shape[1]  # The labels that the model lacks come after these.
        self._sums.predicted[*cells, :width] += members @ probabilities
        self._sums.squares[*cells, :width] += members @ probabilities**2
        at = np.flatnonzero((labels >= 0) & (labels < width))
        hits = probabilities[at, labels[at]]
        np.add.at(self._sums.hits, (origins[at], groups[at], labels[at]), hits)


def _origins(rows: pl.DataFrame) -> Ints:
    origins = np.full(len(rows), Origin.FILE)
    for pick, origin in {RANDOM: Origin.RANDOM, CHOSEN: Origin.CHOSEN, BULK: Origin.BULK}.items():
        origins[picked(rows, pick).to_numpy()] = origin
    return np.where(rows["category"].is_null().to_numpy(), Origin.NONE, origins)


def _trained_models(
    model: Model, rows: pl.DataFrame, origins: Ints
) -> Iterator[tuple[Model, Ints]]:
    """Yield models with the same categories, each with the rows that it is to predict.

    If the labels may be a sample, a row is predicted by a model that never saw its label.
    """
    labels, every_row = rows["category"], np.arange(len(rows))
    may_be_sample = np.isin(origins, [Origin.FILE, Origin.RANDOM]).sum() >= MIN_SAMPLE
    if len(rows) and not (labels.has_nulls() or (may_be_sample and Origin.BULK in origins)):
        yield model, every_row[:0]
    elif model.is_fitted:
        yield model, every_row
    elif labels.drop_nulls().n_unique() < 2:  # One category teaches nothing, and makes no list.
        yield model.clone().fit(rows.with_columns(category=pl.lit(None, pl.String))), every_row
    elif not may_be_sample:
        yield model.clone().fit(rows), every_row
    else:
        log.info(f"Predicting each of {labels.count():,} labelled rows without its label.")
        # Not by category: a fold's labelled rows must be like its others.
        fold_count = FEW_FOLDS if labels.count() >= MANY_LABELS else FOLDS
        dealt = np.random.default_rng(model.options.seed).permutation(len(rows)) % fold_count
        folds = dealt[first_copies(rows)]
        for fold in track(range(fold_count), "Counting", fold_count):
            hidden = labels.set(pl.Series((folds == fold) | (origins == Origin.BULK)), None)
            with Quiet():
                trained = model.clone()
                # A sample shows which categories there are, unless it is a start on a longer list.
                trained.labels_only = "suggested" not in rows.columns
                trained.fit(rows.with_columns(hidden), categories_from=rows)
                yield trained, np.flatnonzero(folds == fold)


def _check_labels(model: Model, labels: pl.Series, allowed_share: float) -> None:
    """Labels from one list cannot correct, or be added to, counts in another."""
    unlisted = labels.filter(model.label_numbers(labels) < 0).drop_nulls()
    if len(unlisted) > allowed_share * labels.count():
        fix = "`placekind places convert`" if model.kind == "places" else "find and replace"
        raise PlacekindError(
            f"{len(unlisted):,} of the {labels.count():,} labels "
            f"({some(unlisted.unique(maintain_order=True))}) are not among the categories to count "
            f"({some(model.categories)}). Convert the labels with {fix} first, count in the "
            "labels' list with --categories, or leave them out with --category-column none."
        )


def _choose_sample(
    model: Model, rows: pl.DataFrame, tally: _Tally
) -> tuple[list[Origin], str | None]:
    """Find the origins whose labels are a random sample, or else say why there is none."""
    if not np.isin(tally.origins, [Origin.NONE, Origin.NO_CLUE, Origin.BULK]).any():
        return [], None
    sampled, reasons = [], []
    for origin in (Origin.FILE, Origin.RANDOM):
        in_sample = tally.origins == origin
        if not in_sample.any():
            continue
        skipped = 1 - in_sample.sum() / max(picked(rows, RANDOM).sum(), 1)
        if model.is_fitted and model.has_seen(rows.filter(in_sample))["rows"].mean() > MAX_LEARNED:
            reasons.append("the model learned from these labels. Leave out --model to use them.")
        elif origin == Origin.RANDOM and skipped > MAX_SKIPPED:
            reasons.append(f"{skipped:.0%} of the random rows were skipped.")
        elif origin == Origin.FILE and (ways := _differences(rows, model, tally, in_sample)):
            reasons.append(f"the labelled rows are no random sample. They differ in {ways}.")
        else:
            sampled.append(origin)
    size = np.isin(tally.origins, sampled).sum()
    if size >= MIN_SAMPLE:
        for reason in reasons:
            log.info(f"Some labels are left out of the sample: {reason}")
        return sampled, None
    how = " and were drawn at random" if size < rows["category"].count() else ""
    return [], next(iter(reasons), f"{size or 'no'} rows have a label{how}.")


def _differences(rows: pl.DataFrame, model: Model, tally: _Tally, in_sample: Bools) -> str:
    """Say in words how some rows differ from the rest by more than chance."""
    texts = folded(rows[model.text_column]).to_frame("text")
    copies = texts.select(pl.len().over("text"))[:, 0].to_numpy()
    quartiles = np.quantile(tally.confidence, [0.25, 0.5, 0.75])
    traits = [
        ("how often their text occurs", copies[:, None] > [1, 4]),
        ("what they seem to be", _commonest(tally.best)),
        ("how sure the model is of them", tally.confidence[:, None] > quartiles),
        ("the groups that they are in", _commonest(tally.groups)),
    ]
    if "lon" in rows.columns:
        points = to_points(rows["lon"].to_numpy(), rows["lat"].to_numpy())
        areas = [_commonest(split_into_areas(points, count)) for count in AREA_COUNTS]
        traits.append(("where they are", np.hstack(areas)))
    return ", and in ".join(
        way
        for way, trait in traits
        if p_values(trait, in_sample).min() < FALSE_ALARMS / len(traits) / trait.shape[1]
    )


def _commonest(values: Ints) -> Bools:
    return np.asarray(values[:, None] == np.argsort(-np.bincount(values))[:COMMONEST])


def _corrected(tally: _Tally, sampled: list[Origin]) -> tuple[Interval, Interval]:
    """Count overall and by group. The sample checks what was accepted in bulk, too."""
    labels = tally.sums(Origin.FILE, Origin.RANDOM, Origin.CHOSEN).labels
    chosen = {Origin.RANDOM, Origin.CHOSEN} - {*sampled}
    unlabelled = tally.sums(Origin.NONE, Origin.NO_CLUE, Origin.BULK)
    sums = tally.sums(*sampled), unlabelled, tally.sums(*chosen)
    drawn_first = int((tally.origins == Origin.FILE).sum()) if Origin.FILE in sampled else 0
    overall = corrected(*map(Sums.pooled, sums), drawn_first=drawn_first)
    cells = corrected(*sums, drawn_first=drawn_first)
    # The whole sample knows a category's total better than the groups' small parts of it do.
    cells = cells._replace(estimate=raked(cells.estimate, unlabelled.rows, overall.estimate))
    return (
        Interval._make(part + labels.sum(axis=0) for part in overall),
        Interval._make(part + labels for part in cells),
    )


def _uncorrected(tally: _Tally, is_listed: bool) -> tuple[pl.Series, Floats]:
    """Give the categories, and in each group their labels plus the other rows' probabilities."""
    labels, unlabelled = tally.sums(*Origin).labels, tally.sums(Origin.NONE)
    off_list = (unlabelled.rows - unlabelled.predicted.sum(axis=1, keepdims=True)).clip(min=0)
    if is_listed and off_list.sum() > MAX_OFF_LIST * unlabelled.rows.sum():
        expected, apart = unlabelled.predicted, {OFF_LIST: off_list}
    else:
        totals = scaled_to(unlabelled.pooled().predicted, unlabelled.pooled().rows)
        expected, apart = raked(unlabelled.predicted, unlabelled.rows, totals), {}
    if (no_clue := tally.sums(Origin.NO_CLUE).rows).any():
        apart[CANNOT_TELL] = no_clue
    return pl.Series([*tally.categories, *apart]), np.hstack([labels + expected, *apart.values()])


def _table(counts: Interval, categories: pl.Series, groups: pl.Series | None) -> pl.DataFrame:
    """Make a row for each group and category, with the commonest of a group first."""
    estimate = rounded(counts.estimate)
    low, high = np.floor(counts.low + 1e-6), np.ceil(counts.high - 1e-6)
    group, category = np.indices(estimate.shape).reshape(2, -1)
    table = pl.DataFrame(
        {
            "category": categories[category],
            "estimate": estimate.ravel(),
            "low": np.minimum(low, estimate).ravel(),
            "high": np.maximum(high, estimate).ravel(),
        },
        nan_to_null=True,
    ).cast({"low": pl.Int64, "high": pl.Int64})
    if groups is not None:
        header = f"{groups.name}_group" if groups.name in table.columns else groups.name
        table.insert_column(0, groups[group].alias(header))
    order = np.lexsort((category, -estimate.ravel(), group))
    if len(categories) > MAX_LISTED and np.isnan(low).all():
        is_first = pl.Series(group).is_first_distinct()  # An empty group still has a row.
        return table[order].filter(is_first | (pl.col("estimate") > 0))
    return table[order]
