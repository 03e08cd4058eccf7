"""What `fast` and `best` learn from labels.

The scorers vote on a shortlist, and then say more of those few categories to a small network. So
the cost hardly follows the number of categories.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import NamedTuple

import numpy as np

from placekind.arrays import Arrays, Bools, Floats, Ints, prefixed, under
from placekind.learning.folds import fit_with_held_out
from placekind.learning.reranker import Cases, Reranker, Sizes
from placekind.learning.shortlist import Shortlist, highest
from placekind.learning.softmax import softmax
from placekind.parallel import in_threads
from placekind.places.context import RunContext
from placekind.places.data import ExampleSet, Places, Said
from placekind.places.examples import Fold, HeldOut, plan_examples, plan_folds
from placekind.places.scorers.base import Scorer
from placekind.places.specification import PlaceSpec
from placekind.progress import track

CELLS_PER_PASS = 400_000  # In places times categories, so that they stay in the processor's cache.

CELLS_PER_SLOT = 8  # A long shortlist gets fewer examples, at no cost to an audit.
Learn = Callable[[Ints], dict[str, Scorer]]  # From the rows whose labels they may see.


class Heard(NamedTuple):
    cases: Cases
    present: Bools


class Ranker:
    def __init__(
        self,
        spec: PlaceSpec,
        context: RunContext,
        *,
        shortlist: int = 16,
        hidden: int = 64,
        folds: int = 4,
        held_out: int | None = None,
    ) -> None:
        """With more `folds`, the scorers that the network learns from are more like the last.

        Calibrating on fewer `held_out` rows than usual spares a small table its cross-validation.
        """
        self._enough = held_out
        self._spec, self._context, self._categories = spec, context, len(context.categories)
        self._length, self._hidden, self._folds = shortlist, hidden, folds
        self._scorers: dict[str, Scorer] = {n: v.build(context) for n, v in spec.views.items()}

    def fit(self, places: Places, labels: Ints, is_checked: Bools) -> HeldOut:
        """A label that is only a prediction, accepted unseen, would vouch for the model."""
        rng = np.random.default_rng(self._context.seed)
        example_sets = plan_examples(places, CELLS_PER_SLOT * self._length, self._folds // 2, rng)
        learn = self._learner(places, labels)
        examples, (cases, present) = self._out_of_fold(learn, labels, example_sets)
        rows = np.concatenate([own.rows for own in example_sets])[examples]
        self._sizes = self._sizes_for(cases)

        def fit(chosen: Ints) -> list[Reranker]:
            seeds = range(self._context.seed, self._context.seed + self._spec.members)
            schedule = self._spec.schedule
            return [self._new(s).fit(cases, labels[rows], chosen, schedule, s) for s in seeds]

        shown, owners = np.unique(rows, return_inverse=True)
        # A network learns on one core, which leaves another for the last scorers.
        with ThreadPoolExecutor(1) as thread:
            scorers = thread.submit(learn, np.arange(len(places)))
            self._networks, held_out, logits = fit_with_held_out(
                fit,
                lambda own, at: _mean(own, cases.take(at)),
                labels[shown],
                owners,
                rng,
                in_parallel=True,
                enough=self._enough,
            )
        self._scorers = scorers.result()
        kept = is_checked[rows[held_out]]
        held_out = held_out[kept]
        even = np.zeros((len(held_out), self._categories), np.float32)
        said = Said(logits[kept], Shortlist.of(even, cases.candidates[held_out]), present[held_out])
        return HeldOut.of(places, example_sets, examples[held_out], said)

    def score(self, places: Places) -> Said:
        """Several threads may call this at once."""
        heard, shortlist = self._hear(self._scorers, places)
        return Said(_mean(self._networks, heard.cases), shortlist, heard.present)

    def arrays(self) -> Arrays:
        arrays = {"networks": np.stack([network.flat for network in self._networks])}
        for name, scorer in self._scorers.items():
            arrays |= prefixed(f"views.{name}", scorer.arrays())
        return arrays | {"sizes": np.array(self._sizes)}

    def restore(self, arrays: Arrays) -> None:
        for name, scorer in self._scorers.items():
            scorer.restore(under(f"views.{name}", arrays))
        self._sizes = Sizes(*arrays["sizes"].tolist())
        if self._sizes.categories != self._categories:
            raise ValueError("the number of categories differs")
        self._networks = [Reranker(flat, self._sizes) for flat in arrays["networks"]]

    def _learner(self, places: Places, labels: Ints) -> Learn:
        learners = {name: own.learner(places, labels) for name, own in self._scorers.items()}
        return lambda rows: {name: learn(rows) for name, learn in learners.items()}

    def _out_of_fold(
        self, learn: Learn, labels: Ints, example_sets: list[ExampleSet]
    ) -> tuple[Ints, Heard]:
        """The examples' numbers, and what scorers that never saw their labels made of them."""
        folds = plan_folds(example_sets, labels, self._folds, self._context.seed)
        size = max(CELLS_PER_PASS // self._categories, 256)

        def run(fold: Fold) -> list[Heard]:
            scorers = learn(fold.training)
            shown = example_sets[fold.number].places[fold.validation]
            batches = (shown[first : first + size] for first in range(0, len(shown), size))
            return [self._hear(scorers, batch)[0] for batch in batches]

        runs = track(in_threads(run, folds), "Learning from the labels", len(folds))
        cases, present = zip(*chain.from_iterable(runs), strict=True)
        firsts = np.cumsum([0, *(len(own.rows) for own in example_sets)])
        examples = np.concatenate([firsts[own.number] + own.validation for own in folds])
        return examples, Heard(Cases.join(cases), np.concatenate(present))

    def _hear(self, scorers: dict[str, Scorer], places: Places) -> tuple[Heard, Shortlist]:
        opinions = [scorer.opinion(places) for scorer in scorers.values()]
        votes = np.zeros((len(places), self._categories), np.float32)
        for opinion in opinions:
            opinion.vote(votes)
        candidates = highest(votes, self._length)
        if self._context.prior:  # With few labels, the blend goes by the prior.
            known = places.guess(self._context.prior).logits.argmax(axis=1)
            is_missing = (candidates != known[:, None]).all(axis=1)
            candidates[is_missing, -1] = known[is_missing]
        shortlist = Shortlist.of(votes, candidates)
        standing = shortlist.narrow[:, :-1]
        said = [standing[None] / 3, *(own.about(candidates) for own in opinions)]
        scores = np.vstack(said)
        features = [scores[:, :, 0].T - 1, *(f for own in opinions for f in own.features)]
        # Which categories each scorer favours tells the network what is confused with what.
        bags = [(candidates, softmax(3 * own[0])) for own in said]
        bags += [bag for own in opinions for bag in own.bags]
        tokens = [bag[0] + number * self._categories for number, bag in enumerate(bags)]
        cases = Cases(
            candidates,
            shortlist.narrow,
            np.hstack(features),
            np.hstack(tokens),
            np.hstack([bag[1] for bag in bags]),
            scores,
        )
        return Heard(cases, np.column_stack([own.present for own in opinions])), shortlist

    def _sizes_for(self, cases: Cases) -> Sizes:
        bags, features = int(cases.tokens.max()) // self._categories + 1, cases.features.shape[1]
        return Sizes(
            len(cases.scores), features, bags * self._categories, self._categories, self._hidden
        )

    def _new(self, seed: int) -> Reranker:
        weights = np.hstack([0, *(own.initial_weights for own in self._scorers.values())])
        return Reranker.new(self._sizes, weights, np.random.default_rng(seed))


def _mean(networks: list[Reranker], cases: Cases) -> Floats:
    first, *others = (network.logits(cases) for network in networks)
    return np.asarray(sum(others, first) / len(networks))
