"""Fit the sections of fitted.toml for long lists: python scripts/fit_lists.py BUSINESSES

BUSINESSES is the folder that `benchmarks/businesses.py` takes, and only its `train` rows are read.
The mapping and the confidence of `other_list` are fitted on taxonomies that the world model never
saw. `builtin_list` is fitted on other publishers' tables in the taxonomies that it has.
`matching` and `guessed_tags` are fitted on the model-written lists in
`benchmarks/category_lists/tuning`.
"""

import argparse
import logging
import sys
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import torch
from fit import search, write
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

import placekind
from placekind.fitted import FITTED
from placekind.knowledge import mapping
from placekind.knowledge.adaptation import shift_features
from placekind.knowledge.builtin import recognise
from placekind.knowledge.links import Links
from placekind.knowledge.senses import Embed
from placekind.knowledge.world import REACH, World
from placekind.learning.calibration import clipped_logit
from placekind.places.data import EMBEDDING
from placekind.tables.categories import Taxonomy

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
import businesses

LISTS = Path(__file__).parents[1] / "benchmarks/category_lists/tuning"
ROWS, PENALTY = 4_000, 0.0003
SHARE_OFF_LIST = 0.02  # Of the rows, which are all on their lists, this many may seem not to be.
# The rows that are accepted matter most, so a sure answer counts this many times.
SURE, SURE_WEIGHT = 0.7, 3


class Table:
    def __init__(self, folder: Path, title: str, level: int | None = None) -> None:
        table, listed = businesses.read(folder, title, tuning=True)
        self.model = placekind.PlaceClassifier(categories=listed, level=level).model
        rows = self.model.read(table.sample(min(ROWS, len(table)), seed=0), to_learn=True)
        self.truth = self.model.label_numbers(rows["category"])
        self.rows = self.model.prepare(
            rows.with_columns(category=rows["category"].clear(len(rows)))
        )
        match = recognise(self.model.taxonomy, self.model.world)
        self.section, self.shift_features = "builtin_list", shift_features(match) if match else []
        if not match:
            is_fine = self.model.lists.link(
                self.model.taxonomy, self.model.world, self.model.fitted, with_text_model=True
            ).is_fine_list
            self.section = "other_list" if is_fine else "guessed_list"

    def answers(self) -> tuple[np.ndarray, np.ndarray]:
        """Give the logit that each answer's confidence rests on, and whether it is right."""
        pipeline = self.model.clone().fit(self.rows).pipeline
        fused = pipeline.predict(self.rows, 0.9).fused
        logits = clipped_logit(fused.signals.on_list * fused.probabilities.max(axis=1))
        return logits + fused.signals.agreement / 2, fused.probabilities.argmax(
            axis=1
        ) == self.truth


class Case(NamedTuple):
    """A list, and some rows whose category in it is known."""

    links: Links
    world: World
    kinds: np.ndarray  # [rows, kinds]: the probabilities of each row's kinds.
    truth: np.ndarray
    weights: np.ndarray  # By row.

    @classmethod
    def of_table(cls, table: Table) -> "Case":
        links = table.model.lists.link(
            table.model.taxonomy, table.model.world, table.model.fitted, with_text_model=True
        )
        world = mapping.voters(links.world)
        kinds = world.likeliest(table.rows[EMBEDDING].to_numpy(), REACH).toarray()
        return cls(links, world, kinds, table.truth, np.ones(len(kinds)))

    @classmethod
    def of_key(cls, file: Path, embed: Embed | None) -> "Case":
        """Each tag of a list's answer key is a row."""
        key, world = pl.read_csv(file), World.load()
        links = Links.of(Taxonomy.read(key["category"]), world, embed)
        shares = Links.of(Taxonomy.read(key), world, None).listed
        keyed = np.flatnonzero(shares.any(axis=1))
        kinds = np.eye(len(shares), dtype=np.float32)[keyed]
        return cls(
            links, world, kinds, shares[keyed].argmax(axis=1), world.commonness[keyed] ** 0.5
        )

    def loss(self) -> float:
        """Give the share of the rows that the tags alone put into another category."""
        right = (self.kinds @ self.links.shares)[np.arange(len(self.truth)), self.truth]
        return 1 - np.average(right, weights=self.weights)


def fit_mapping(section: str, cases: list[Case]) -> None:
    """Make each row's true category as likely as the features can."""
    tensors = []
    for case in cases:
        names, features = zip(*mapping.features(case.links, case.world), strict=True)
        features = np.array(np.broadcast_arrays(*features), np.float32)
        arrays = features, case.kinds, case.truth, case.weights / case.weights.sum()
        tensors.append([*map(torch.tensor, arrays)])
    weights = torch.zeros(len(names), requires_grad=True)
    optimiser = torch.optim.LBFGS([weights], max_iter=40, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        total = PENALTY * len(tensors) * weights.square().sum()
        for features, kinds, truth, by_row in tensors:
            shares = torch.tensordot(weights, features, 1).softmax(1)
            # The constant keeps rows that nothing could tell from blurring the shares.
            total -= (by_row * ((kinds * shares.T[truth]).sum(1) + 1 / shares.shape[1]).log()).sum()
        total.backward()
        return total

    optimiser.step(loss)
    totals = np.hstack([torch.tensordot(weights.detach(), t[0], 1).logsumexp(1) for t in tensors])
    used = np.hstack([case.weights @ case.kinds / case.weights.sum() for case in cases])
    off_list = np.quantile(totals, SHARE_OFF_LIST, weights=used, method="inverted_cdf")
    fitted = zip([*names, "off_list"], [*weights.tolist(), float(off_list)], strict=True)
    FITTED[section].update({name: round(value, 2) for name, value in fitted})
    write(section)


def fit_section(section: str, tables: list[Table]) -> None:
    """Search its weights for accuracy, and then fit its calibration."""
    numbers = FITTED[section]

    def error_rate() -> float:
        return np.mean([1 - table.answers()[1].mean() for table in tables])

    search(section, error_rate, skipped=("calibration", "shifts"))
    logits, correct = map(np.concatenate, zip(*(table.answers() for table in tables), strict=True))
    shifts = np.repeat([t.shift_features for t in tables], [len(t.truth) for t in tables], axis=0)
    features = np.column_stack([np.ones_like(logits), logits, shifts])
    weights = np.where(logits > logit(SURE), SURE_WEIGHT, 1)
    model = LogisticRegression(fit_intercept=False).fit(features, correct, weights)
    fitted = model.coef_[0].round(2).tolist()
    numbers.update({"calibration": fitted[:2]} | ({"shifts": fitted[2:]} if fitted[2:] else {}))
    write(section)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--matching", action="store_true", help="fit that too, which takes hours")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    # Users may have the text model or not.
    embeds = [placekind.PlaceClassifier().model.lists.embed, None]

    def keyed_lists() -> list[Case]:
        return [*map(Case.of_key, sorted(LISTS.iterdir()), cycle(embeds))]

    if arguments.matching:
        search("matching", lambda: np.mean([case.loss() for case in keyed_lists()]))
        write("matching")
    fit_mapping("guessed_tags", keyed_lists())
    tables = [Table(arguments.folder, title) for title in businesses.TABLES]
    tables += [
        Table(arguments.folder, title, 1) for title, (*_, name) in businesses.TABLES.items() if name
    ]
    fit_mapping(
        "mapping", [Case.of_table(table) for table in tables if table.section == "other_list"]
    )
    for section in ("builtin_list", "other_list"):
        fit_section(section, [table for table in tables if table.section == section])


if __name__ == "__main__":
    main()
