"""The network of `fast` and `best`.

The scorers vote on a shortlist, and a small reranker then reads their scores for just those few
categories. So the cost hardly follows the number of categories.
"""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import numpy as np

from placekind.arrays import Array, Arrays, Bools, Floats, Ints
from placekind.kernels.ranking import highest
from placekind.learning.folds import fit_with_held_out
from placekind.learning.reranker import Batch, Reranker, Sizes
from placekind.learning.shortlist import Shortlist
from placekind.parallel import in_threads
from placekind.places.context import RunContext
from placekind.places.data import Places
from placekind.places.examples import (
    ExampleSet,
    Fold,
    HeldOutPlaces,
    Learned,
    plan_examples,
    plan_folds,
)
from placekind.places.scorers.base import Scorer, Scores
from placekind.places.specification import PlaceSpec
from placekind.progress import track

CELLS_PER_PASS = 400_000  # In places times categories, so that they stay in the processor's cache.
QUICK_BAG, THOROUGH_BAG = 4, 32  # The candidates past these seldom are a scorer's favourite.
MAX_SCORE = 25  # Past this, an exponential would overflow.
CELLS_PER_SLOT = 8  # A long shortlist gets fewer examples, at no cost to an audit.

FitScorers = Callable[[Ints], dict[str, Scorer]]  # From the rows whose labels they may see.


class Ranker:
    def __init__(
        self,
        spec: PlaceSpec,
        context: RunContext,
        *,
        shortlist: int = 16,
        folds: int = 4,
        held_out: int | None = None,
        is_thorough: bool = False,
    ) -> None:
        """With more `folds`, the scorers that the reranker learns from are more like the last.

        Calibrating on fewer `held_out` rows than usual spares a small table its cross-validation.
        A reranker that `is_thorough` reads four times as much of each place, and gains little.
        """
        self._spec, self._seed, self._categories = spec, context.seed, len(context.categories)
        self._length, self._folds, self._held_out = shortlist, folds, held_out
        self._is_thorough = is_thorough
        self.scorers: dict[str, Scorer] = {n: p.build(context) for n, p in spec.scorers.items()}

    def candidates(self, scores: Mapping[str, Scores]) -> Shortlist:
        """Choose the categories with the most votes, and any that a scorer insists on."""
        count = len(next(iter(scores.values())).present)
        votes = np.zeros((count, self._categories), np.float32)
        for scored in scores.values():
            scored.add_votes(votes)
        candidates = highest(votes, self._length)
        for prior in (scored.prior for scored in scores.values() if scored.prior):
            # With few labels, the blend goes by the prior.
            favourite = prior.posterior.best
            is_missing = (candidates != favourite[:, None]).all(axis=1)
            candidates[is_missing, -1] = favourite[is_missing]
        return Shortlist.of(votes, candidates)

    def predict(self, scores: Mapping[str, Scores], candidates: Shortlist) -> Learned:
        logits = _mean_logits(self._rerankers, self._batch(scores, candidates))
        return Learned(logits, candidates, _present(scores))

    def fit(self, places: Places, labels: Ints, examples: Ints, is_checked: Bools) -> HeldOutPlaces:
        rng, cells = np.random.default_rng(self._seed), CELLS_PER_SLOT * self._length
        example_sets = plan_examples(places, examples, cells, self._folds // 2, rng)
        trainers = {name: scorer.trainer(places, labels) for name, scorer in self.scorers.items()}

        def fit_scorers(rows: Ints) -> dict[str, Scorer]:
            return {name: train(rows) for name, train in trainers.items()}

        numbers, batch, present = self._out_of_fold(fit_scorers, labels, example_sets)
        rows = np.concatenate([examples.rows for examples in example_sets])[numbers]
        self._sizes = self._sizes_for(batch)

        def fit_rerankers(chosen: Ints) -> list[Reranker]:
            seeds = range(self._seed, self._seed + self._spec.members)
            schedule = self._spec.schedule
            return [self._new(s).fit(batch, labels[rows], chosen, schedule, s) for s in seeds]

        shown, owners = np.unique(rows, return_inverse=True)
        # A reranker learns on one core, which leaves another for the last scorers.
        with ThreadPoolExecutor(1) as thread:
            scorers = thread.submit(fit_scorers, np.arange(len(places)))
            self._rerankers, held_out, logits = fit_with_held_out(
                fit_rerankers,
                lambda rerankers, chosen: _mean_logits(rerankers, batch, chosen),
                labels[shown],
                owners,
                rng,
                in_parallel=True,
                enough=self._held_out,
            )
        self.scorers = scorers.result()
        kept = is_checked[rows[held_out]]
        held_out = held_out[kept]
        even = np.zeros((len(held_out), self._categories), np.float32)
        shortlist = Shortlist.of(even, batch.candidates[held_out])
        learned = Learned(logits[kept], shortlist, present[held_out])
        return HeldOutPlaces.of(places, example_sets, numbers[held_out], learned)

    def arrays(self) -> Arrays:
        weights = np.stack([reranker.flat for reranker in self._rerankers])
        return {"weights": weights, "sizes": np.array(self._sizes)}

    def restore(self, arrays: Arrays) -> None:
        self._sizes = Sizes(*arrays["sizes"][: len(Sizes._fields)].tolist())
        if self._sizes.categories != self._categories:
            raise ValueError("the number of categories differs")
        self._rerankers = [Reranker(flat, self._sizes) for flat in arrays["weights"]]

    def _out_of_fold(
        self, fit_scorers: FitScorers, labels: Ints, example_sets: list[ExampleSet]
    ) -> tuple[Ints, Batch, Bools]:
        """Score the examples by scorers that never saw their labels.

        Returns the examples' numbers, the reranker's inputs, and the evidence that each has.
        """
        folds = plan_folds(example_sets, labels, self._folds, self._seed)
        size = max(CELLS_PER_PASS // self._categories, 256)

        firsts = np.cumsum([0, *(len(examples.rows) for examples in example_sets)])
        numbers = np.concatenate([firsts[fold.number] + fold.validation for fold in folds])
        present = np.empty((len(numbers), len(self.scorers)), bool)

        def run(fold: Fold) -> list[Batch]:
            scorers, batches = fit_scorers(fold.training), []
            for first in range(0, len(fold.validation), size):
                chosen = fold.validation[first : first + size]
                places = example_sets[fold.number].places[chosen]
                scores = {name: scorer.score(places) for name, scorer in scorers.items()}
                batches.append(self._batch(scores, self.candidates(scores)))
                present[firsts[fold.number] + chosen] = _present(scores)
            return batches

        runs = track(in_threads(run, folds), "Learning from the labels", len(folds))
        return numbers, Batch.join(chain.from_iterable(runs), len(numbers)), present[numbers]

    def _batch(self, scores: Mapping[str, Scores], shortlist: Shortlist) -> Batch:
        """Gather what the reranker reads of each place and its candidates."""
        candidates = shortlist.candidates
        first_stage = np.log(shortlist.first_stage)
        by_scorer: list[Floats] = [first_stage[None, :, :-1] / 3]
        by_scorer += [scored.of_candidates(candidates) for scored in scores.values()]
        stacked = np.concatenate(by_scorer)
        features, bag = [stacked[:, :, 0].T - 1], THOROUGH_BAG if self._is_thorough else QUICK_BAG
        # Which categories each scorer favours tells the reranker what is confused with what.
        mains = np.stack([main[:, :bag] for main, *_ in by_scorer]).clip(-MAX_SCORE, MAX_SCORE)
        favoured = np.exp(3 * mains)
        favoured /= np.einsum("spc->sp", favoured)[..., None]
        bags = [(candidates[:, :bag], weights) for weights in favoured]
        for scored in scores.values():
            features += scored.features
            if self._is_thorough:
                features += scored.vectors
                bags += scored.bags()
        tokens = [members + at * self._categories for at, (members, _) in enumerate(bags)]
        by_row = map(_side_by_side, (features, tokens, [weights for _, weights in bags]))
        return Batch._make([candidates, first_stage, *by_row, stacked])

    def _sizes_for(self, batch: Batch) -> Sizes:
        bags, features = int(batch.tokens.max()) // self._categories + 1, batch.features.shape[1]
        return Sizes(len(batch.scores), features, bags * self._categories, self._categories)

    def _new(self, seed: int) -> Reranker:
        weights = np.hstack([0, *(scorer.initial_weights for scorer in self.scorers.values())])
        return Reranker.new(self._sizes, weights, np.random.default_rng(seed))


def _side_by_side(parts: list[Array]) -> Array:
    return np.ascontiguousarray(np.concatenate(parts, axis=1))


def _present(scores: Mapping[str, Scores]) -> Bools:
    return np.column_stack([scored.present for scored in scores.values()])


def _mean_logits(rerankers: list[Reranker], batch: Batch, rows: Ints | None = None) -> Floats:
    first, *others = (reranker.logits(batch, rows) for reranker in rerankers)
    return np.asarray(sum(others, first) / len(rerankers))
