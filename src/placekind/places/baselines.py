"""The views and fusions that only the M3PA paper's baselines use. `paper_methods` combines them."""

import math
from collections.abc import Mapping

import numpy as np
import torch
from scipy.spatial import Delaunay
from torch import Tensor, nn
from torch.nn.functional import kl_div, scaled_dot_product_attention

from placekind.arrays import Array, Arrays, Bools, Floats, Ints, prefixed, under
from placekind.encoders.lookalikes import Lookalikes
from placekind.encoders.ngrams import words
from placekind.encoders.tfidf import Vocabulary
from placekind.geo.neighbours import category_shares
from placekind.geo.points import grid_cells, is_located, offsets
from placekind.learning.device import learned_weights, seeded, set_learned_weights
from placekind.learning.schedule import Schedule
from placekind.learning.training import train
from placekind.places.data import Places
from placekind.places.examples import ExampleSet, plan_folds
from placekind.places.m3pa import visual_view
from placekind.places.m3pa.fusions import WIDTH, Concatenation, Projections, two_layers
from placekind.places.m3pa.visual_view import StreetResNet
from placekind.places.nearby import Near
from placekind.places.views import NearbyView, View, layout, vector_features
from placekind.progress import track
from placekind.tables.labels import levels

MAX_WORDS, WORDS_PER_NAME, WORD_WIDTH, TOKENS_PER_NAME = 30_000, 48, 128, 16
NAMESAKES, SHARPNESS = 32, (1.0, 3.0)
CELL_METRES, GRAPH_WIDTH = 200.0, 64
# GPS2Vec's settings.
GRID, HIDDEN, FOLDS, COUNTED_METRES = 20, 256, 3, 200.0
SCHEDULE = Schedule(epochs=8, batch_size=128, learning_rate=0.01, min_steps=100)


class BertView(View):
    """The mean of a frozen BERT's vectors for a name's tokens."""

    def features(self, places: Places) -> Arrays:
        vectors = self.context.backbones.bert.means(places.names.to_list())
        return {"vector": vectors, "present": places.has_name}

    def restore(self, arrays: Arrays) -> None:
        self.context.backbones.bert.checkpoint.check(arrays["backbone"])
        self._learned, self.width = arrays, self.context.backbones.bert.width

    def _learn(self, places: Places, labels: Ints) -> Arrays:
        return {"backbone": self.context.backbones.bert.checkpoint.fingerprint}


class BertTokensView(BertView):
    def features(self, places: Places) -> Arrays:
        tokens = self.context.backbones.bert.tokens(places.names.to_list(), TOKENS_PER_NAME)
        vectors = np.hstack([super().features(places)["vector"][:, None], tokens])
        return {"vector": vectors, "present": places.has_name}


class WordView(View):
    """WTF: a name's words, weighted by TF-IDF."""

    def features(self, places: Places) -> Arrays:
        vectors = self._vocabulary.vectors(words(places.names)).tocoo()
        slots = np.arange(vectors.nnz) - np.searchsorted(vectors.row, vectors.row)
        kept = slots < WORDS_PER_NAME
        cells, shape = (vectors.row[kept], slots[kept]), (len(places), WORDS_PER_NAME)
        numbers, weights = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
        numbers[cells], weights[cells] = vectors.col[kept] + 1, vectors.data[kept]
        return {"words": numbers, "weights": weights, "present": places.has_name}

    def encoder(self) -> nn.Module:
        return WordEncoder(len(self._vocabulary.hashes))

    def restore(self, arrays: Arrays) -> None:
        self._learned, self._vocabulary = arrays, Vocabulary(**arrays)

    def _learn(self, places: Places, labels: Ints) -> Arrays:
        every = Vocabulary.of(words(places.names))
        common = np.argsort(every.idf, kind="stable")[:MAX_WORDS]
        return Vocabulary(every.hashes[common], every.idf[common], every.unknown).arrays()


class WordEncoder(nn.Module):
    def __init__(self, count: int) -> None:
        super().__init__()
        self.width = WORD_WIDTH
        self.embed = nn.EmbeddingBag(count + 1, WORD_WIDTH, mode="sum", padding_idx=0)
        nn.init.normal_(self.embed.weight, std=0.02)

    def forward(self, features: Mapping[str, Tensor]) -> Tensor:
        sums: Tensor = self.embed(features["words"], per_sample_weights=features["weights"])
        return 10 * sums  # A word is in few batches, and must learn as fast as the layers above.


class NamesakeView(View):
    """The labels of the training places whose names are most alike, wherever they stand."""

    def features(self, places: Places) -> Arrays:
        return self._describe(places, *self._index.nearest(places.characters, NAMESAKES))

    def encoder(self) -> nn.Module:
        return NamesakeAttention(self.categories)

    def restore(self, arrays: Arrays) -> None:
        self._learned = arrays
        self._index = Lookalikes.from_arrays(under("index", arrays), len(arrays["labels"]))

    def _learn(self, places: Places, labels: Ints) -> Arrays:
        return {"labels": labels, **prefixed("index", Lookalikes.of(places.characters).arrays())}

    def _out_of_fold(self, examples: ExampleSet) -> Arrays:
        rows, places, areas = examples
        groups = np.arange(len(self._learned["labels"])) if areas is None else areas
        found = self._index.nearest(places.characters, NAMESAKES, groups, rows)
        return self._describe(places, *found)

    def _describe(self, places: Places, rows: Ints, similarity: Floats) -> Arrays:
        labels = np.where(rows >= 0, self._learned["labels"][rows], 0)
        return {"labels": labels, "similarity": similarity, "present": places.has_name}


class NamesakeAttention(nn.Module):
    """Each head sums the namesakes' labels, weighted by a learned power of their similarity."""

    def __init__(self, categories: int) -> None:
        super().__init__()
        self.categories, self.width = categories, len(SHARPNESS) * categories
        self.log_sharpness = nn.Parameter(torch.tensor(SHARPNESS).log())

    def forward(self, features: Mapping[str, Tensor]) -> Tensor:
        similarity = features["similarity"][:, None]
        weights = similarity.clamp(min=1e-3) ** self.log_sharpness.exp()[:, None] * (similarity > 0)
        scores = weights.new_zeros(len(weights), len(SHARPNESS), self.categories)
        scores = scores.scatter_add(2, features["labels"][:, None].expand_as(weights), weights)
        return 10 * (scores / (scores.sum(2, keepdim=True) + 0.1)).flatten(1)


class GridCellView(NearbyView):
    """GSF: the categories of the other places in a place's grid cell."""

    def _describe(self, places: Places, near: Near) -> Arrays:
        cells = grid_cells(places.points, CELL_METRES)[:, None]
        their_cells = grid_cells(self._learned["points"], CELL_METRES)[near.rows]
        place, slot = np.nonzero((their_cells == cells).all(axis=2) & (near.rows >= 0))
        counts = np.zeros((len(places), self.categories), np.float32)
        np.add.at(counts, (place, near.labels[place, slot]), 1)
        return vector_features(np.log1p(counts))


class DelaunayView(NearbyView):
    """STPA's spatial half. Each place is triangulated with its neighbours, so new ones fit in."""

    def encoder(self) -> nn.Module:
        return GraphConvolution(self.categories)

    def _describe(self, places: Places, near: Near) -> Arrays:
        edges = np.zeros((len(places), 1 + self.count, 1 + self.count), bool)
        metres = layout(places.points, self._learned["points"], near.rows)
        for graph, points, count in zip(edges, metres, 1 + (near.rows >= 0).sum(1), strict=True):
            graph[:count, :count] = delaunay_edges(points[:count])
        return {"edges": edges, "labels": near.labels, "present": near.is_usual}


def delaunay_edges(points: Floats) -> Bools:
    """Say which points a Delaunay graph joins, as [points, points]. Each is joined to itself."""
    edges = np.full((len(points), len(points)), len(points) < 4)
    if len(points) >= 4:
        # Places at one spot, or along one line, have no triangulation until they are nudged.
        nudges = np.random.default_rng(0).normal(scale=0.05, size=points.shape)
        corners = Delaunay(points + nudges, qhull_options="QJ").simplices
        edges[corners[:, :, None], corners[:, None, :]] = True
    return edges


class GraphConvolution(nn.Module):
    """Two GCN layers over one-hot labels, read out at the place itself, which has no label."""

    def __init__(self, categories: int) -> None:
        super().__init__()
        self.width = 2 * GRAPH_WIDTH
        self.first = nn.Embedding(categories + 1, GRAPH_WIDTH, padding_idx=0)
        self.second = nn.Linear(GRAPH_WIDTH, GRAPH_WIDTH)

    def forward(self, features: Mapping[str, Tensor]) -> Tensor:
        edges = features["edges"].float()
        scale = edges.sum(2).clamp(min=1).rsqrt()
        mixing = scale[:, :, None] * edges * scale[:, None, :]
        once = (mixing @ self.first(nn.functional.pad(features["labels"] + 1, (1, 0)))).relu()
        twice = self.second((mixing[:, :1] @ once)[:, 0]).relu()
        return torch.cat([once[:, 0], twice], 1)


class Gps2VecView(View):
    """GPS2Vec (Yin et al., 2021): a position, as the categories that a network expects there.

    The grid covers the training places, where the original's covers a UTM zone.
    """

    def fit(self, places: Places, labels: Ints, example_sets: list[ExampleSet]) -> list[Arrays]:
        located = places.points[is_located(places.points)]
        centre = located.mean(axis=0) if len(located) else np.ones(3)
        corners = np.quantile(offsets(centre, np.vstack([located, centre])), [0.01, 0.99], axis=0)
        self._learned = {"frame.centre": centre, "frame.corners": corners}
        vectors = [np.empty((len(some.rows), self.width), np.float32) for some in example_sets]
        folds = plan_folds(example_sets, labels, FOLDS, self.context.seed)
        for training, number, validation in track(folds, "Learning GPS2Vec", len(folds)):
            self.restore(self._learn(places[training], labels[training]))
            vectors[number][validation] = self._expected(example_sets[number].places[validation])
        self.restore(self._learn(places, labels))
        return [vector_features(part) for part in vectors]

    def features(self, places: Places) -> Arrays:
        return vector_features(self._expected(places))

    def restore(self, arrays: Arrays) -> None:
        self._learned, self._network = arrays, self._new_network()
        set_learned_weights(self._network, under("network", arrays))

    def _new_network(self) -> nn.Module:
        layers = nn.Linear(GRID**2, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, self.categories)
        return nn.Sequential(*layers, nn.LogSoftmax(1))

    def _codes(self, points: Floats) -> Tensor:
        """Give exp(-distance) to each grid point, in steps of the grid. Far off, it is 0."""
        low, high = self._learned["frame.corners"]
        sigma = max((high - low).mean() / GRID, 10.0)
        grid = np.stack(np.meshgrid(*np.linspace(low, high, GRID).T), axis=-1).reshape(-1, 2)
        metres = np.nan_to_num(offsets(self._learned["frame.centre"], points), nan=1e9)
        steps = torch.cdist(torch.from_numpy(metres), torch.from_numpy(grid)).float() / sigma
        return torch.exp(-steps.clamp(max=20)) * (steps < 20)

    def _learn(self, places: Places, labels: Ints) -> Arrays:
        points, codes = places.points, self._codes(places.points)
        shares = category_shares(points, points, labels, self.categories, COUNTED_METRES)

        def loss(batch: Ints) -> Tensor:
            wanted = torch.from_numpy(shares[batch].toarray())
            return kl_div(network(codes[batch]), wanted, reduction="batchmean")

        with seeded(self.context.seed, torch.device("cpu")):
            network = self._new_network()
            train(network, loss, np.flatnonzero(is_located(points)), SCHEDULE, "Training GPS2Vec")
        return self._learned | prefixed("network", learned_weights(network))

    @torch.inference_mode()
    def _expected(self, places: Places) -> Floats:
        """Give the square roots of the categories' expected shares, and zeros far off the grid."""
        codes = self._codes(places.points)
        return np.asarray((self._network(codes) / 2).exp() * codes.any(1, keepdim=True))


class ResNetView(View):
    """The mean of a frozen ResNet's features for a place's photos."""

    uses_photos = True

    def features(self, places: Places) -> Arrays:
        return vector_features(self._resnet.means(places.photo_points))

    def restore(self, arrays: Arrays) -> None:
        self._resnet = StreetResNet(self.context).restore(arrays)
        self._learned, self.width = arrays, self._resnet.width

    def _learn(self, places: Places, labels: Ints) -> Arrays:
        return StreetResNet(self.context).arrays()


class GeoClrView(ResNetView):
    def _learn(self, places: Places, labels: Ints) -> Arrays:
        return StreetResNet(self.context).tune_by_contrast().arrays()


class NearestPhotoView(ResNetView):
    """The nearest photo alone, with its regions."""

    def features(self, places: Places) -> Arrays:
        photos, shape = self.context.photos, (1 + visual_view.GRID**2, self.width)
        numbers = photos.albums(places.photo_points).numbers[:, :1]
        found = photos.average(numbers, np.ones(numbers.shape), self._resnet.regions, shape)
        return vector_features(found[:, 0]) | {"vector": found}


class _Level(nn.Module):
    """Chooses among the branches at one depth, given their parent."""

    def __init__(self, inputs: int, paths: list[list[str]], depth: int) -> None:
        super().__init__()
        _, firsts, branches = np.unique(_prefixes(paths, depth + 1), True, True)
        parents = _prefixes(paths, depth)[firsts]
        self.branches = nn.Buffer(torch.from_numpy(branches), persistent=False)  # By category.
        siblings = torch.from_numpy(parents[:, None] == parents).float()
        self.siblings = nn.Buffer(siblings, persistent=False)
        self.choose = two_layers(inputs, len(firsts))

    def forward(self, joined: Tensor) -> Tensor:
        """Give, for each category, the log-probability of its branch."""
        scores: Tensor = self.choose(joined).log_softmax(1).clamp(min=-60)
        return (scores - (scores.exp() @ self.siblings).log())[:, self.branches]


class HierarchyEnsemble(Concatenation):
    """A reconstruction of EHC (Liu et al., 2020): a classifier for each level, and a flat one."""

    def __init__(self, widths: list[int], categories: list[str]) -> None:
        super().__init__(widths, categories)
        paths = [levels(category) for category in categories]
        depths = range(max(map(len, paths)))
        self.levels = nn.ModuleList(_Level(len(widths) * WIDTH, paths, d) for d in depths)

    def forward(self, views: list[Tensor]) -> Tensor:
        joined = self.project(views).flatten(1)
        downwards = torch.stack([level(joined) for level in self.levels]).sum(0)
        return torch.logaddexp(downwards, self.deep(joined).log_softmax(1)) - math.log(2)


def _prefixes(paths: list[list[str]], length: int) -> Array:
    return np.array([";".join(path[:length]) for path in paths])


class GatedCrossAttention(nn.Module):
    """MM-Gated-XAtt (Sánchez Villegas and Aletras, 2021), over tokens and regions.

    A gate weighs text against photo. Each then attends to the other's parts.
    """

    def __init__(self, widths: list[int], categories: list[str]) -> None:
        super().__init__()
        self.project = Projections(widths)
        self.gate = nn.Linear(sum(widths), WIDTH)
        self.queries = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in widths)
        self.deep = two_layers(3 * WIDTH, len(categories))

    def forward(self, views: list[Tensor]) -> Tensor:
        """Each view has a vector for the whole, and then one for each token or region."""
        is_token, is_region = (view[:, 1:].any(2) for view in views)
        gate = self.gate(torch.cat([view[:, 0] for view in views], 1)).sigmoid()
        text, photo = (layer(view).tanh() for layer, view in zip(self.project, views, strict=True))
        tokens, regions = gate[:, None] * text[:, 1:], (1 - gate[:, None]) * photo[:, 1:]
        joined = [
            torch.lerp(photo[:, 0], text[:, 0], gate),
            _attend(self.queries[0](tokens), is_token, regions, is_region),
            _attend(self.queries[1](regions), is_region, tokens, is_token),
        ]
        logits: Tensor = self.deep(torch.cat(joined, 1))
        return logits


def _attend(queries: Tensor, asks: Tensor, parts: Tensor, is_real: Tensor) -> Tensor:
    """Average, over the real queries, what each finds among the real parts."""
    parts = parts * is_real[..., None]
    found = scaled_dot_product_attention(queries, parts, parts, -1e4 * ~is_real[:, None])
    return (found * asks[..., None]).sum(1) / asks.sum(1, keepdim=True).clamp(min=1)
