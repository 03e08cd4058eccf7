"""The model of posts: its categories, its training and its restoring."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from placekind.arrays import Arrays, Floats, Ints, prefixed, under
from placekind.encoders.photos import NO_FILE
from placekind.errors import PlacekindError, TooFewLabelsError
from placekind.estimator.labels import labels_in, learnable
from placekind.estimator.model import Model
from placekind.estimator.pipeline import Pipeline
from placekind.learning.calibration import UNCHANGED, Calibrator
from placekind.learning.device import seeded
from placekind.learning.folds import fit_with_held_out
from placekind.parallel import single_threaded
from placekind.posts.categories import everyday_places
from placekind.posts.clues import MIN_POSTS
from placekind.posts.features import NEITHER, TEXT, Backbones, PostEncoder, Posts
from placekind.posts.fusion import DISAGREEING, PostFusion
from placekind.posts.graph import ContextGraph
from placekind.posts.methods import METHODS, NEED_NO_LABELS, PostOptions, PostSpec
from placekind.posts.network import PostNetwork
from placekind.posts.scorers import SCORERS, NetworkScorer, PostScorer
from placekind.posts.text import wording
from placekind.progress import log
from placekind.tables.archives.members import is_file
from placekind.tables.categories import Taxonomy
from placekind.tables.photos import with_photo_folder
from placekind.tables.posts import read_posts
from placekind.tables.reviewed import BULK, picked

# Training keeps its posts' features in memory, so only this many unlabelled ones join stage one.
MAX_UNLABELLED = 2_000
MAX_SAMPLE = 5_000  # The clues adapt to at most this many of a table's texts.
CALIBRATION_FOLDS = 3
BATCH_SIZE = 2_048
GROUPS = np.arange(DISAGREEING + 1)


class PostModel(Model):
    kind, methods, text_column = "posts", METHODS, "text"
    spec_class = PostSpec
    reader = read_posts
    carried = staticmethod(with_photo_folder)
    rows_per_chunk = BATCH_SIZE
    options: PostOptions
    spec: PostSpec

    def __init__(self, options: PostOptions, *saved: Any) -> None:
        super().__init__(options, *saved)
        self.backbones = Backbones(options, self.spec)
        self._zero_shot: Self | None = None
        if options.places is not None and "geotag" not in self.spec.scorers:
            log.warning("This model does not use --places.")

    @property
    def needs_labels(self) -> bool:
        return set(self.spec.scorers).isdisjoint(NEED_NO_LABELS)

    @property
    def network(self) -> PostNetwork | None:
        scorer = self.pipeline and self.pipeline.scorers.get("network")
        return scorer.network if isinstance(scorer, NetworkScorer) and scorer.learned else None

    def warm_up(self, rows: pl.DataFrame) -> None:
        for batch in rows.iter_slices(BATCH_SIZE):
            self.backbones.encode(batch, self.spec)

    def clone(self, rows: pl.DataFrame | None = None, **changes: Any) -> Self:
        """Make an untrained model, which keeps the categories even if the labels are hidden."""
        model = super().clone(rows, **changes)
        if rows is not None and not self.needs_labels and not self.given:
            model.given = Taxonomy.of(learnable(labels_in(rows)))
        return model

    def ready_for(self, rows: pl.DataFrame) -> Self:
        if self.is_fitted or self.needs_labels:
            return super().ready_for(rows)
        if len(rows) >= MIN_POSTS:
            return self.clone().fit(rows.with_columns(category=pl.lit(None, pl.String)))
        self._zero_shot = self._zero_shot or self.clone().fit(self.read({"text": []}, None, True))
        return self._zero_shot

    def saved_options(self) -> dict[str, Any]:
        names = {"backbone": self.backbones.texts.checkpoint.name}
        names["text_backbone"] = self.backbones.sentences.checkpoint.name
        return super().saved_options() | names | {"places": None}

    def arrays(self) -> Arrays:
        return super().arrays() | prefixed("features", self._encoder.arrays())

    def _builtin_list(self, rows: pl.DataFrame) -> Taxonomy | None:
        return Taxonomy.of(places) if (places := everyday_places(rows)) else None

    def _train(self, rows: pl.DataFrame, labels: Ints, is_listed: bool) -> Pipeline:
        rng = np.random.default_rng(self.options.seed)
        with seeded(self.options.seed, self.backbones.device), single_threaded(torch_too=False):
            graph = ContextGraph.build(rows["tags"].to_list() if self.spec.graph else [], rng)
            start = self._untrained(graph, rows["category"].drop_nulls().unique())
            encoder = self._encoder
            if self.spec.reads_clues and len(texts := rows.filter(pl.col("text") != "")):
                words = self.backbones.words(texts[:: len(texts) // MAX_SAMPLE + 1])
                encoder.clues = encoder.clues.adapted(words)
            if any(is_file(Path(path)) for path in rows["image"].explode().drop_nulls()):
                _ = encoder.names  # A saved model then holds them.
            used = (labels >= 0) & (self.spec.network is not None)
            if used.any() and self.spec.pretraining:
                paired = ((wording(rows) != "") & (rows["image"].list.len() > 0)).to_numpy()
                used[rng.permutation(np.flatnonzero(paired & ~used))[:MAX_UNLABELLED]] = True
            posts = encoder(rows.filter(used))
            _check_photos(posts)
            labels = np.where(posts.modes == NEITHER, -1, labels[used])
            if np.count_nonzero(labels >= 0) >= 2:
                return self._learn(start, posts, labels, rng)
        if self.needs_labels:
            method = self.options.method
            raise TooFewLabelsError(f"The method {method} needs labelled posts. Use covla.")
        return start

    def _learn(
        self, start: Pipeline, posts: Posts, labels: Ints, rng: np.random.Generator
    ) -> Pipeline:
        """Train the scorers, and then the blend and the calibrator on held-out posts."""
        labelled = np.flatnonzero(labels >= 0)
        shared = {n: s.pretrained(posts, labelled) for n, s in self._scorers({}).items()}

        def fit(chosen: Ints) -> dict[str, PostScorer]:
            return {name: s.trained(posts, labels, labelled[chosen]) for name, s in shared.items()}

        def score(scorers: dict[str, PostScorer], chosen: Ints) -> Floats:
            return np.stack([s.score(posts[labelled[chosen]]) for s in scorers.values()], axis=1)

        scorers, held_out, stacked = fit_with_held_out(
            fit, score, labels[labelled], np.arange(len(labelled)), rng, CALIBRATION_FOLDS
        )
        # A prediction that was accepted unseen would vouch for the model.
        is_checked = ~picked(posts.rows, BULK).to_numpy()[labelled[held_out]]
        rows = labelled[held_out[is_checked]]
        scores = dict(zip(scorers, stacked[is_checked].swapaxes(0, 1), strict=True))
        assert isinstance(start.fusion, PostFusion)
        fusion = start.fusion.fit(scores, posts.modes[rows], labels[rows], labels[labelled])
        if unlabelled := np.count_nonzero(fusion.unlabelled_odds):
            log.warning(
                f"{unlabelled} of the categories have no labelled post. They are told by their "
                "names, and their confidence could not be calibrated."
            )
        results = fusion.results(scores, posts.modes[rows], labels[rows])
        penalty = self.fitted["post_calibration"]["penalty"]
        calibrator = start.calibrator.fit(results, penalty, GROUPS)
        return replace(start, scorers=scorers, fusion=fusion, calibrator=calibrator)

    def _restore(self, arrays: Arrays) -> Pipeline:
        if len(arrays["blend.odds"]) != len(self.categories):
            raise ValueError("the number of categories differs")
        graph = ContextGraph.from_arrays(under("features.graph", arrays))
        start = self._untrained(graph, pl.Series(dtype=pl.String))
        self._encoder.restore(under("features", arrays))
        weights = {name: arrays[f"blend.weights.{name}"] for name in self.spec.scorers}
        fusion = PostFusion(weights, arrays["blend.odds"], self.fitted)
        calibrator = Calibrator(**under("calibrator", arrays))
        return replace(start, scorers=self._scorers(arrays), fusion=fusion, calibrator=calibrator)

    def _untrained(self, graph: ContextGraph, labels: pl.Series) -> Pipeline:
        """Make the pipeline for no labels. Only a text's confidence is then calibrated."""
        spec, fitted = self.spec, self.fitted
        self._encoder = PostEncoder(self.backbones, spec, self.taxonomy, fitted, graph, labels)
        fusion = PostFusion.untrained(spec.scorers, len(self.categories), fitted)
        weights = np.tile(UNCHANGED, (len(GROUPS), 1))
        weights[DISAGREEING, :2] = fitted["post_calibration"]["disagreement"]
        is_trusted = (GROUPS != DISAGREEING) & (not self.needs_labels)
        calibrator = Calibrator(weights, (GROUPS <= TEXT) & spec.reads_clues, is_trusted)
        return Pipeline(self._encoder, self._scorers({}), fusion, calibrator, BATCH_SIZE, False)

    def _scorers(self, arrays: Arrays) -> dict[str, PostScorer]:
        return {
            name: built(self._encoder, side, under(f"scorers.{name}", arrays))
            for name, (built, side) in SCORERS.items()
            if name in self.spec.scorers
        }


def _check_photos(posts: Posts) -> None:
    problems = posts.photo_problems.explode().drop_nulls()
    named = posts.rows["image"].list.len().sum()
    if named > 1 and named == problems.str.ends_with(NO_FILE).sum():
        raise PlacekindError(
            f"None of the {named:,} photos is there. The first is {problems[0]}. Their paths "
            "start from the table's folder. To learn without them, give --image-column none."
        )
    if len(problems):
        log.warning(
            f"Learning without {len(problems):,} unusable photos. The first is {problems[0]}."
        )
