"""Fit the sections of fitted.toml that bear on lists: python scripts/fit_lists.py DATA

DATA has the folders `businesses` and `places` of the benchmarks. Only `train` rows are read.

The steps build on each other, and take about five minutes in all:

titles       `concepts`, `concepts_by_meaning` and `kinds` match titles to tags. They are fitted to
             the answer keys of the model-written lists in `benchmarks/category_lists/tuning`.
votes        `votes_on_titles` is fitted to the businesses whose taxonomies training never saw.
calibration  Each way to map a list is calibrated on the tables whose lists take that way.
ceiling      The highest confidence in a built-in list is fitted to the businesses, at each level.
crosswalk    `crosswalk` is fitted by converting places from one tuning list to another.
"""

import argparse
import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from fit import search, write
from scipy.optimize import brute
from scipy.special import expit, logit, logsumexp, softmax
from sklearn.linear_model import LogisticRegression

import placekind
from placekind.fitted import FITTED
from placekind.knowledge import groups
from placekind.knowledge.adaptation import calibration_shifts, ceiling_of
from placekind.knowledge.lexicon import Embed, Lexicon
from placekind.knowledge.mapping import Method
from placekind.knowledge.matching import Coverage, Titles
from placekind.knowledge.terms import squashed
from placekind.knowledge.titles import parts_of, plain
from placekind.knowledge.world import REACH, World
from placekind.learning.calibration import clipped_logit
from placekind.learning.linear import minimise
from placekind.places.data import EMBEDDING
from placekind.places.lists import Lists
from placekind.tables.categories import Taxonomy

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
import businesses

LISTS = Path(__file__).parents[1] / "benchmarks/category_lists/tuning"
KEYS = [pl.read_csv(file) for file in sorted(LISTS.iterdir())]
VALUES = {value for key in KEYS for tags in key["tags"].drop_nulls() for value in tags.split()}
CITIES = ("yorkshire", "melbourne")  # Their labels are the values of tags.
ROWS, ROWS_PER_LIST, PAIRS_OF_LISTS = 4_000, 600, 10
# The groups' names were written with the tuning lists in view. New lists have fewer of their words.
SHARE_OF_NAMES_HIDDEN = 0.4
UNKEYED_WEIGHT = 0.3  # A key may lack a tag because it is off the list, or because it is unclear.
SHARE_OFF_LIST = (
    0.02  # Of the businesses, which are all on their lists, so many may seem not to be.
)
# In a long list few rows are accepted, so a sure answer counts this many times in the calibration.
SURE, SURE_WEIGHTS = 0.7, {Method.BUILTIN: 3, Method.VOTES: 3, Method.MATCHED_TAGS: 1}


class Choices(NamedTuple):
    """Some choices by a softmax, and how good each option would be."""

    features: np.ndarray  # [choices, options, features]
    limits: np.ndarray  # [choices, options]: added to the scores.
    utilities: np.ndarray  # [choices, options]
    weights: np.ndarray  # By choice.


def stacked(features: Iterable[tuple[str, np.ndarray]], section: str) -> np.ndarray:
    """Stack features along a last axis, in the order of the section's weights."""
    features = dict(features)
    ordered = [features[name] for name in FITTED[section] if name in features]
    return np.stack(np.broadcast_arrays(*ordered), axis=-1, dtype=np.float32)


def fit_choices(section: str, cases: list[Choices], penalty: float) -> None:
    """Fit the section's first weights, so that the choices have the highest log utility."""

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = penalty * weights @ weights, 2 * penalty * weights
        for features, limits, utilities, by_choice in cases:
            flat = features.reshape(-1, len(weights))
            scores = (flat @ weights.astype(np.float32)).reshape(limits.shape) + limits
            chances = softmax(scores, axis=1)
            expected = (chances * utilities).sum(axis=1, keepdims=True)
            by_choice = by_choice[:, None] / by_choice.sum() / len(cases)
            loss -= (by_choice * np.log(expected)).sum()
            gradient += (by_choice * chances * (1 - utilities / expected)).astype(
                "f"
            ).ravel() @ flat
        return loss, gradient

    names = list(FITTED[section])[: cases[0].features.shape[-1]]
    start = np.array([FITTED[section][name] for name in names])
    weights = minimise(loss_and_gradient, start, steps=60)
    print(f"[{section}] has a loss of {loss_and_gradient(weights)[0]:.3f}", flush=True)
    FITTED[section].update(zip(names, weights.round(2).tolist(), strict=True))


def answers(key: pl.DataFrame) -> dict[str, int]:
    """Give the number of the category that a key has for each tag's value."""
    return {value: n for n, tags in enumerate(key["tags"]) for value in (tags or "").split()}


@contextmanager
def hidden_names() -> Iterator[None]:
    """Take some of the tuning lists' words out of the groups' names for a while."""
    titles = (step for key in KEYS for path in Taxonomy.read(key).paths for step in path)
    texts = [text for title in titles for part in parts_of(plain(title)) for text in part[:2]]
    keys = squashed(pl.Series(texts))
    hidden = keys.filter(keys.hash() % 100 < 100 * SHARE_OF_NAMES_HIDDEN).implode()
    whole = deepcopy(groups.GROUPS)
    for name, group in groups.GROUPS.items():
        if "names" in group and name not in (groups.OTHER, groups.SERVICES):
            names = pl.Series(group["names"].split("; "))
            group["names"] = "; ".join(names.filter(~squashed(names).is_in(hidden)))
    Lexicon._in_languages.cache_clear()
    yield
    groups.GROUPS.update(whole)
    Lexicon._in_languages.cache_clear()


def remembering(embed: Embed) -> Embed:
    """Keep a text model's vectors in memory, since every list asks for thousands of the same."""
    vectors = {}

    def embed_new(texts: list[str]) -> np.ndarray:
        if new := sorted(set(texts) - vectors.keys()):
            vectors.update(zip(new, embed(new), strict=True))
        return np.array([vectors[text] for text in texts])

    return embed_new


class KeyedList:
    """A tuning list. Its key gives some tags, the `kinds`, each a category, or else -1."""

    def __init__(self, key: pl.DataFrame, embed: Embed | None) -> None:
        world = World.load()
        self.titles = Titles(Taxonomy.read(key["category"]).paths, world, embed)
        commonest = {world.kinds[k].partition("=")[2]: k for k in np.argsort(world.commonness)}
        values, keyed = sorted(VALUES & {*commonest}), answers(key)
        self.kinds = np.array([commonest[value] for value in values])
        self.truth = np.array([keyed.get(value, -1) for value in values])
        self.weights = (world.commonness[self.kinds] + 5e-4) ** 0.75

    def concept_choices(self) -> Choices:
        """A concept suits a part as far as its kinds are just those of the part's category."""
        titles, rows, lexicon = self.titles, self.titles.is_wanted, self.titles.lexicon
        features = [*titles.features(), *titles.context_features(titles.concepts())]
        categories = titles.parts["category"].filter(rows).to_numpy()
        weights = np.sqrt(self.weights) * (self.truth >= 0)
        members, is_keyed = lexicon.members[:, self.kinds], self.truth == categories[:, None]
        both = (is_keyed * weights) @ members.T
        precision = both / (members @ weights).clip(min=1e-9)
        recall = both / (is_keyed @ weights).clip(min=1e-9)[:, None]
        utilities = precision**1.5 * recall * np.where(lexicon.is_finer, 0.3, 1) + 0.01
        # A catch-all's key has whatever was left over, which no other concept would explain.
        utilities[titles.names[rows] & lexicon.is_other] = 1
        return Choices(
            stacked(features, titles.section)[rows],
            titles.limits[rows],
            utilities.astype(np.float32),
            np.bincount(categories)[categories] ** -0.5,
        )

    @cached_property
    def coverage(self) -> Coverage:
        return Coverage(self.titles)

    def kind_choices(self) -> Choices:
        """The first option is no category, which is also right for a catch-all's kinds."""
        features = stacked(self.coverage.features(), "kinds")[self.kinds]
        is_none = (self.truth < 0) | self.coverage.is_catch_all[self.truth]
        is_right = np.where(is_none, 0, self.truth + 1)[:, None] == range(features.shape[1] + 1)
        return Choices(
            np.pad(features, ((0, 0), (1, 0), (0, 0))),
            np.pad(self.coverage.limits()[self.kinds], ((0, 0), (1, 0))),
            is_right + np.float32(0.01),
            self.weights * np.where(self.truth < 0, UNKEYED_WEIGHT, 1),
        )

    def error_rate(self) -> float:
        is_used = (self.truth >= 0) & ~self.coverage.is_catch_all[self.truth]
        is_wrong = self.coverage.shares()[self.kinds].argmax(axis=1) != self.truth
        return np.average(is_wrong, weights=self.weights * is_used)


class Table:
    """Labelled places, and a model that is given their list and none of the labels."""

    def __init__(self, table: pl.DataFrame, listed: object, level: int | None = None) -> None:
        self.model = model = placekind.PlaceClassifier(categories=listed, level=level).model
        rows = model.read(table, to_learn=True)
        self.truth = model.label_numbers(rows["category"])
        self.rows = model.prepare(rows.with_columns(category=rows["category"].clear(len(rows))))
        self.mapping = model.lists.mapping(model.taxonomy, model.world)
        self.method = Method.VOTES if self.mapping.is_fine else self.mapping.method

    def answers(self) -> tuple[np.ndarray, np.ndarray]:
        """Give the logit that each answer's confidence rests on, and whether it is right."""
        fused = self.model.clone().fit(self.rows).pipeline.predict(self.rows, 0.9).fused
        logits = clipped_logit(fused.signals.on_list * fused.probabilities.top[0][:, 0])
        is_right = fused.probabilities.best == self.truth
        return logits + fused.signals.agreement / 2, is_right


@cache
def city(folder: Path) -> pl.DataFrame:
    places = (pl.read_parquet(folder / f"places/{name}.parquet") for name in CITIES)
    return pl.concat(p.filter(split="train")["name", "lon", "lat", "category"] for p in places)


def in_list(places: pl.DataFrame, key: pl.DataFrame) -> pl.Series:
    """Give each place's category in a tuning list, if its key has one."""
    numbers = places["category"].replace_strict(answers(key), default=None)
    return Taxonomy.read(key).table["category"][numbers]


def business_tables(folder: Path, levels: tuple[int, ...] = (1,)) -> list[Table]:
    tables = []
    for title, (*_, builtin) in businesses.TABLES.items():
        table, listed = businesses.read(folder / "businesses", title, tuning=True)
        table = table.sample(min(ROWS, len(table)), seed=0)
        tables += [
            Table(table, listed, level) for level in ([None, *levels] if builtin else [None])
        ]
    return tables


@hidden_names()
def city_tables(folder: Path) -> list[Table]:
    tables = []
    for seed, key in enumerate(KEYS):
        places = city(folder).sample(ROWS_PER_LIST, seed=seed)
        places = places.with_columns(category=in_list(places, key)).drop_nulls("category")
        tables.append(Table(places, key["category"]))
    return [table for table in tables if not table.mapping.is_fine]


@hidden_names()
def fit_titles(folder: Path) -> None:
    # Users may have the text model or not.
    lists = [KeyedList(key, embed) for key in KEYS for embed in (None, Lists.embed)]
    for section in ("concepts", "concepts_by_meaning"):
        cases = [one.concept_choices() for one in lists if one.titles.section == section]
        fit_choices(section, cases, penalty=3e-4)
    # The lists leave few kinds out, so their halves must show what it is to be off a list.
    halves = [KeyedList(key.sample(fraction=0.5, seed=0), None) for key in KEYS]
    fit_choices("kinds", [one.kind_choices() for one in lists + halves], penalty=5e-4)
    search("kinds", lambda: np.mean([one.error_rate() for one in lists]), only=("balance",))
    for section in ("concepts", "concepts_by_meaning", "kinds"):
        write(section)


def fit_votes(folder: Path) -> None:
    """Make each business's category as likely as its kinds' shares can."""
    cases = []
    for table in business_tables(folder):
        if table.method == Method.VOTES:
            voters = table.mapping.voters()
            likeliest = voters.likeliest(table.rows[EMBEDDING].to_numpy(), REACH)
            kinds = likeliest.csr(len(voters.kinds)).toarray()
            features = stacked(table.mapping.vote_features(voters), "votes_on_titles")
            cases.append((features, kinds, table.truth))

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = 3e-4 * weights @ weights, 6e-4 * weights
        for features, kinds, truth in cases:
            shares = softmax(features @ weights.astype(np.float32), axis=1)
            # The constant keeps rows that nothing could tell from blurring the shares.
            chances = (kinds * shares.T[truth]).sum(axis=1) + 1 / shares.shape[1]
            pulls = np.zeros_like(shares.T)
            np.add.at(pulls, truth, kinds / chances[:, None] / len(truth) / len(cases))
            pulls = shares * (pulls.T - (shares * pulls.T).sum(axis=1, keepdims=True))
            loss -= np.log(chances).mean() / len(cases)
            gradient -= np.tensordot(pulls, features, 2)
        return loss, gradient

    numbers = FITTED["votes_on_titles"]
    weights = minimise(loss_and_gradient, np.array([*numbers.values()][:-1]), steps=30)
    print(f"[votes_on_titles] has a loss of {loss_and_gradient(weights)[0]:.3f}", flush=True)
    totals = np.hstack([logsumexp(features @ weights, axis=1) for features, *_ in cases])
    used = np.hstack([kinds.mean(axis=0) for _, kinds, _ in cases])
    off_list = np.quantile(totals, SHARE_OFF_LIST, weights=used, method="inverted_cdf")
    numbers.update(zip(numbers, np.append(weights, off_list).round(2).tolist(), strict=True))
    write("votes_on_titles")


def fit_calibration(folder: Path) -> None:
    """Search each section's weights for accuracy, and then fit its calibration."""
    cities = city_tables(folder)
    tables = business_tables(folder) + cities
    for method in SURE_WEIGHTS:
        used = [table for table in tables if table.method == method]

        def error_rate(used: list[Table] = used) -> float:
            return np.mean([1 - table.answers()[1].mean() for table in used])

        search(method.value, error_rate, only=("title", "spelling", "mix_step"))
        logits, correct = map(np.concatenate, zip(*(t.answers() for t in used), strict=True))
        shifts = np.vstack([[calibration_shifts(t.mapping)] * len(t.truth) for t in used])
        features = np.column_stack([np.ones_like(logits), logits, shifts])
        features = features[:, : len(FITTED[method]["calibration"])]
        # The businesses count as much as all the cities' lists together.
        is_city = np.repeat([t in cities for t in used], [len(t.truth) for t in used])
        weights = ROWS / np.bincount(is_city)[1 * is_city]
        weights *= np.where(logits > logit(SURE), SURE_WEIGHTS[method], 1)
        model = LogisticRegression(fit_intercept=False).fit(features, correct, weights)
        FITTED[method]["calibration"] = model.coef_[0].round(2).tolist()
        write(method.value)


def fit_ceiling(folder: Path) -> None:
    numbers, cases = FITTED[Method.BUILTIN], []
    bias, slope, *shifts = numbers["calibration"]
    for table in business_tables(folder, levels=(1, 2)):
        if table.method == Method.BUILTIN:
            logits, is_right = table.answers()
            logits = bias + slope * logits + np.dot(shifts, calibration_shifts(table.mapping))
            cases.append((table.mapping, expit(logits), is_right))

    def loss(weights: np.ndarray) -> float:
        total = 0.0
        for mapping, confidences, is_right in cases:
            capped = confidences.clip(max=ceiling_of(mapping, *weights))
            total -= np.log(np.where(is_right, capped, 1 - capped)).sum()
        return total

    # The loss is flat wherever the ceiling is too high to matter, so a grid is searched first.
    numbers["ceiling"] = brute(loss, [(1, 4), (-2, 0), (-2, 0)], Ns=10).round(2).tolist()
    write(Method.BUILTIN.value)


@hidden_names()
def fit_crosswalk(folder: Path) -> None:
    places = city(folder).sample(ROWS_PER_LIST, seed=0)

    def brier(old: pl.DataFrame, new: pl.DataFrame) -> float:
        table = places.with_columns(category=in_list(places, old), truth=in_list(places, new))
        table = placekind.convert(table.drop_nulls(), new["category"]).table
        is_right = (table["predicted_category"] == table["truth"]).cast(float)
        return (1 - is_right + (is_right - table["confidence"]) ** 2).mean()

    pairs = list(pairwise(KEYS[:: len(KEYS) // PAIRS_OF_LISTS]))
    search("crosswalk", lambda: np.mean([brier(*pair) for pair in pairs]))
    write("crosswalk")


STEPS = {
    "titles": fit_titles,
    "votes": fit_votes,
    "calibration": fit_calibration,
    "ceiling": fit_ceiling,
    "crosswalk": fit_crosswalk,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=STEPS, default=list(STEPS))
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    Lists.embed = staticmethod(remembering(placekind.PlaceClassifier().model.lists.embed))
    for step in arguments.only:
        STEPS[step](arguments.folder)


if __name__ == "__main__":
    main()
