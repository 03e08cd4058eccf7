"""The model of posts: its options, its categories, and its training."""

from collections import deque
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import polars as pl
import torch

from placekind.arrays import Arrays, Bools, Floats, Ints, prefixed, under
from placekind.encoders.photos import NO_FILE
from placekind.encoders.vision_language import DEFAULT_BACKBONE
from placekind.errors import PlacekindError, TooFewLabelsError
from placekind.estimator.labels import labels_in, learnable
from placekind.estimator.model import Model
from placekind.estimator.pipeline import Pipeline
from placekind.estimator.specification import Options
from placekind.learning.calibration import UNCHANGED, Calibrator, HeldOut, Signals
from placekind.learning.device import pick_device, seeded
from placekind.learning.folds import fit_with_held_out
from placekind.parallel import single_threaded
from placekind.posts.backbone import Backbone, Names, is_on_disk, wording
from placekind.posts.categories import everyday_places
from placekind.posts.clues import MIN_POSTS
from placekind.posts.covla.graph import ContextGraph
from placekind.posts.data import PHOTO, TEXT
from placekind.posts.features import PostEncoder, Posts
from placekind.posts.fusion import DISAGREEING, GROUP_COUNT, PostFusion, post_groups
from placekind.posts.knowledge import Knowledge, Sources
from placekind.posts.methods import METHODS, PostSpec
from placekind.posts.network import JointSpace, PostNetwork
from placekind.posts.scorers import PostScorer, pretrain, scorers_of
from placekind.progress import log
from placekind.tables.categories import Taxonomy
from placekind.tables.photos import with_photo_folder
from placekind.tables.posts import read_posts
from placekind.tables.reviewed import BULK, picked

# Training keeps its posts' features in memory, so only this many unlabelled ones join stage one.
MAX_UNLABELLED = 2_000
CALIBRATION_FOLDS = 3
POSTS_PER_BATCH = 2_048
MAX_GPS_ERROR = 5_000


@dataclass(eq=False)
class PostOptions(Options):
    method: str = "covla"
    _: KW_ONLY
    text_backbone: str | Path | None = None
    places: Any = None
    gps_error: float = 50.0

    def check(self) -> None:
        super().check()
        if not 0 < self.gps_error <= MAX_GPS_ERROR:
            raise PlacekindError(f"The GPS error must be above 0, and at most {MAX_GPS_ERROR:,} m.")


class PostModel(Model):
    kind, methods, text_column = "posts", METHODS, "text"
    spec_class = PostSpec
    reader = read_posts
    carried = staticmethod(with_photo_folder)
    options: PostOptions
    spec: PostSpec

    def __init__(self, options: PostOptions, *saved: Any) -> None:
        super().__init__(options, *saved)
        self.device = pick_device(options.device)
        self.backbone = Backbone(options.backbone or DEFAULT_BACKBONE, self.device, self.spec)
        self.sources = Sources(options.text_backbone, options.places, self.device)
        self._zero_shot: Self | None = None
        if options.places is not None and not self.spec.knowledge:
            log.warning("This model does not use --places.")

    @property
    def needs_labels(self) -> bool:
        return not self.spec.names

    @property
    def rows_per_chunk(self) -> int:
        return POSTS_PER_BATCH

    @property
    def network(self) -> PostNetwork | None:
        scorer = self.pipeline.scorers.get("network") if self.pipeline else None
        return getattr(scorer, "network", None)

    def warm_up(self, rows: pl.DataFrame) -> None:
        deque(self.backbone.posts(rows), maxlen=0)

    def clone(self, rows: pl.DataFrame | None = None, **changes: Any) -> Self:
        """It knows the categories' names, even where the labels of `rows` are then hidden."""
        model = super().clone(rows, **changes)
        if rows is not None and self.spec.names and not self.given:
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
        names = {"backbone": self.backbone.checkpoint.name}
        names["text_backbone"] = self.sources.encoder.checkpoint.name
        return super().saved_options() | names | {"places": None}

    def arrays(self) -> Arrays:
        return super().arrays() | prefixed("features", self._encoder.arrays())

    def _builtin_list(self, rows: pl.DataFrame) -> Taxonomy | None:
        return Taxonomy.of(places) if (places := everyday_places(rows)) else None

    def _train(self, rows: pl.DataFrame, labels: Ints, is_listed: bool) -> Pipeline:
        with seeded(self.options.seed, self.device), single_threaded(torch_too=False):
            spec, rng = self.spec, np.random.default_rng(self.options.seed)
            graph = ContextGraph.build(rows["tags"].to_list() if spec.graph else [], rng)
            knowledge = Knowledge(self.sources, self.taxonomy, self.fitted)
            self._new_encoder(graph, knowledge.adapted(rows) if spec.knowledge else None)
            if not spec.knowledge or any(map(is_on_disk, rows["image"].explode().drop_nulls())):
                self._encoder.read_names()
            used = self._choose_posts(rows, labels, rng)
            posts, labels = self._encode(rows := rows.filter(used)), labels[used]
            labelled = posts[(labels >= 0) & (posts.examples.shown > 0)]
            if len(labelled) < 2:
                if self.needs_labels:
                    raise TooFewLabelsError(
                        f"The method {self.options.method} needs labelled posts. Use covla."
                    )
                return self._untrained(None)
            network = None
            if posts.names and ((labelled.examples.shown & PHOTO).any() or not spec.knowledge):
                network = self._new_network(posts.names.means(), posts.examples.centre())
                if spec.pretraining:
                    pretrain(network, spec.pretraining, posts.examples)
            # A prediction that was accepted unseen would vouch for the model.
            is_checked = ~picked(rows, BULK).to_numpy()
            return self._learn(self._untrained(network), labelled, labels, is_checked, rng)

    def _learn(
        self,
        start: Pipeline,
        posts: Posts,
        labels: Ints,
        is_checked: Bools,
        rng: np.random.Generator,
    ) -> Pipeline:
        """Train the scorers, and then the blend and the calibrator on held-out posts."""
        untrained, fusion = (
            cast(dict[str, PostScorer], start.scorers),
            cast(PostFusion, start.fusion),
        )
        # Each post is also scored by its text alone and by its photo alone, to calibrate those.
        halves = replace(posts, examples=posts.examples.with_halves())
        owners = halves.examples.owners

        def fit(chosen: Ints) -> dict[str, PostScorer]:
            wholes = posts[chosen[chosen < len(posts)]]
            return {name: scorer.trained(wholes, labels) for name, scorer in untrained.items()}

        def score(scorers: dict[str, PostScorer], chosen: Ints) -> Floats:
            return np.stack([scorer.score(halves[chosen]) for scorer in scorers.values()], axis=1)

        every, numbers = (
            labels[posts.examples.owners],
            np.searchsorted(posts.examples.owners, owners),
        )
        scorers, held_out, stacked = fit_with_held_out(
            fit, score, every, numbers, rng, CALIBRATION_FOLDS
        )
        order = np.argsort(held_out)  # As `with_halves` lays them out.
        order = order[is_checked[owners[held_out[order]]]]
        scores = dict(zip(scorers, stacked[order].swapaxes(0, 1), strict=True))
        shown, truth = halves.examples.shown[held_out[order]], labels[owners[held_out[order]]]
        fusion = fusion.fit(scores, shown, truth, every)
        if unlabelled := np.count_nonzero(fusion.unlabelled_odds):
            log.warning(
                f"{unlabelled} of the categories have no labelled post. They are told by their "
                "names, and their confidence could not be calibrated."
            )
        probabilities, alone = fusion.probabilities(scores, shown), fusion.alone(scores, shown)
        groups = np.append(post_groups(alone, shown[: len(alone)]), shown[len(alone) :])
        correct, mixes = probabilities.argmax(axis=1) == truth, np.ones((1, len(truth)), np.float32)
        results = HeldOut(probabilities.max(axis=1), Signals.of(groups), correct, mixes)
        penalty = self.fitted["post_calibration"]["penalty"]
        calibrator = start.calibrator.fit(results, penalty, np.arange(GROUP_COUNT))
        return replace(start, scorers=scorers, fusion=fusion, calibrator=calibrator)

    def _restore(self, arrays: Arrays) -> Pipeline:
        saved = under("features", arrays)
        if "backbone" in saved:
            self.backbone.checkpoint.check(saved["backbone"])
        knowledge = Knowledge(self.sources, self.taxonomy, self.fitted)
        self._new_encoder(
            ContextGraph.from_arrays(under("graph", saved)),
            knowledge.restored(under("knowledge", saved)) if self.spec.knowledge else None,
        )
        self._encoder.names = Names(**names) if (names := under("names", saved)) else None
        self._encoder.width, network = saved["width"].item(), None
        if under("scorers.network", arrays):
            blank = np.zeros((len(self.categories) + 3, self._encoder.width), np.float32)
            with seeded(0, self.device):  # Building a network draws random numbers.
                network = self._new_network(blank[3:], blank[:3])
        untrained = self._scorers(network)
        scorers = {n: s.restored(under(f"scorers.{n}", arrays)) for n, s in untrained.items()}
        weights = {name: arrays[f"blend.weights.{name}"] for name in scorers}
        if len(arrays["blend.odds"]) != len(self.categories):
            raise ValueError("the number of categories differs")
        fusion = PostFusion(weights, arrays["blend.odds"], self.fitted)
        calibrator = Calibrator(**under("calibrator", arrays))
        return Pipeline(self._encoder, scorers, fusion, calibrator, POSTS_PER_BATCH, False)

    def _untrained(self, network: PostNetwork | None) -> Pipeline:
        """Make the pipeline for no labels. Only a text's confidence is then calibrated."""
        scorers, groups = self._scorers(network), np.arange(GROUP_COUNT)
        fusion = PostFusion.untrained(scorers, len(self.categories), self.fitted)
        weights = np.tile(UNCHANGED, (GROUP_COUNT, 1))
        weights[DISAGREEING, :2] = self.fitted["post_calibration"]["disagreement"]
        is_calibrated = (groups <= TEXT) & self.spec.knowledge
        calibrator = Calibrator(weights, is_calibrated, (groups < DISAGREEING) & self.spec.names)
        return Pipeline(self._encoder, scorers, fusion, calibrator, POSTS_PER_BATCH, False)

    def _scorers(self, network: PostNetwork | None) -> dict[str, PostScorer]:
        return scorers_of(self.spec, len(self.categories), self.fitted["post_scorers"], network)

    def _new_encoder(self, graph: ContextGraph, knowledge: Knowledge | None) -> None:
        error = self.options.gps_error
        self._encoder = PostEncoder(self.backbone, self.categories, graph, knowledge, error)

    def _new_network(self, names: Floats, centre: Floats) -> PostNetwork:
        assert self.spec.network is not None
        space = JointSpace(torch.tensor(names), torch.tensor(centre), self._encoder.photo_width)
        network: PostNetwork = self.spec.network.build(space).to(self.device)
        return network

    def _choose_posts(self, rows: pl.DataFrame, labels: Ints, rng: np.random.Generator) -> Bools:
        """Choose the labelled posts, and some unlabelled ones that have both text and photo."""
        used = (labels >= 0) & (self.spec.network is not None)
        if used.any() and self.spec.pretraining:
            paired = ((wording(rows) != "") & (rows["image"].list.len() > 0)).to_numpy()
            used[rng.permutation(np.flatnonzero(paired & ~used))[:MAX_UNLABELLED]] = True
        return used

    def _encode(self, rows: pl.DataFrame) -> Posts:
        encoded = list(self.backbone.posts(rows))
        problems = [problem for post in encoded for problem in post.problems]
        named = rows["image"].list.len().sum()
        if named > 1 and named == sum(problem.endswith(NO_FILE) for problem in problems):
            raise PlacekindError(
                f"None of the {named:,} photos is there. The first is {problems[0]}. Their paths "
                "start from the table's folder. To learn without them, give --image-column none."
            )
        if problems:
            log.warning(
                f"Learning without {len(problems):,} unusable photos. The first is {problems[0]}."
            )
        return self._encoder.encode(rows, encoded)
