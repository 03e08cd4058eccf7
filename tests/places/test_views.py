import numpy as np
import polars as pl
import pytest
import torch
from towns import town

from placekind.geo.points import split_into_areas
from placekind.places import examples
from placekind.places.baselines import delaunay_edges
from placekind.places.data import Places
from placekind.places.examples import ExampleSet
from placekind.places.methods import METHODS
from placekind.places.paper_methods import PAPER_METHODS
from placekind.places.ranker import Ranker
from placekind.places.scorers import neighbours
from placekind.tables.categories import Taxonomy

VIEWS = {v.name: (v, name) for name, s in PAPER_METHODS.items() for v in s.scorers.values()}
READ_NO_LABELS = {"Bert", "BertTokens", "GeoBert", "GeoClr", "NearestPhoto", "ResNet", "Word"}


@pytest.mark.usefixtures("short_training")
@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("by_area", [False, True])
def test_an_example_never_sees_the_labels_hidden_from_it(view, by_area, tiny, street, monkeypatch):
    # Folds are dealt by category, so they would move with the changed labels.
    monkeypatch.setattr(examples, "deal_folds", lambda y, count, _: np.arange(len(y)) % count)
    rng = np.random.default_rng(0)
    rows = town(90).with_columns(lon=rng.uniform(24.9, 24.91, 90), lat=rng.uniform(60, 60.005, 90))
    photos = rows.select("lon", "lat", path=street.photos["path"][:90])
    # With photos, the paper's ResNet learns from every label. The docs measure what that does.
    model = tiny(VIEWS[view][1], photos=None if view == "VisualView" else photos).model
    model.taxonomy = Taxonomy.of(["a", "b", "c"])
    places, labels = Places.of(rows), np.arange(90) % 3
    areas = split_into_areas(places.points, 3) if by_area else None
    hidden = areas == areas[0] if by_area else np.arange(90) == 0

    def features(labels):
        torch.manual_seed(0)
        masked = ExampleSet(np.arange(90), places, areas)
        return VIEWS[view][0].build(model.context(model.photos)).fit(places, labels, [masked])[0]

    before, after = features(labels), features(np.where(hidden, (labels + 1) % 3, labels))
    assert all(np.array_equal(before[key][hidden], after[key][hidden]) for key in before)
    unchanged = all(np.array_equal(before[key], after[key]) for key in before)
    assert unchanged == (view.removesuffix("View") in READ_NO_LABELS)


@pytest.mark.parametrize("method", ["fast", "best"])
@pytest.mark.parametrize("by_area", [False, True])
def test_no_scorer_has_seen_the_label_of_an_example(method, by_area, tiny, street, monkeypatch):
    monkeypatch.setattr(examples, "deal_folds", lambda y, count, _: np.arange(len(y)) % count)
    rng = np.random.default_rng(0)
    rows = town(90).with_columns(lon=rng.uniform(24.9, 24.91, 90), lat=rng.uniform(60, 60.005, 90))
    model = tiny(method, photos=rows.select("lon", "lat", path=street.photos["path"][:90])).model
    model.taxonomy = Taxonomy.of(["a", "b", "c"])
    prior = model.lists.prior(model.taxonomy, model.world, model.fitted, np.zeros(3, int), False)
    places = Places.of(rows.with_columns(address=pl.col("name").str.head(4)))
    labels, areas = np.arange(90) % 3, split_into_areas(places.points, 3) if by_area else None
    hidden = areas == areas[0] if by_area else np.arange(90) == 0

    def scores(labels):
        ranker = Ranker(METHODS[method].with_photos(), model.context(model.photos, prior))
        trainers = {name: scorer.trainer(places, labels) for name, scorer in ranker.scorers.items()}
        order, batch, _ = ranker._out_of_fold(
            lambda rows: {name: train(rows) for name, train in trainers.items()},
            labels,
            [ExampleSet(np.arange(90), places, areas)],
        )
        return batch.scores[:, np.argsort(order)]

    before, after = scores(labels), scores(np.where(hidden, (labels + 1) % 3, labels))
    assert np.array_equal(before[:, hidden], after[:, hidden])
    assert not np.array_equal(before, after)


def test_delaunay_joins_a_place_to_those_around_it_and_not_to_those_behind_them():
    points = np.array([[0, 0], [10, 0], [-5, 9], [-5, -9], [30, 1]], float)
    assert delaunay_edges(points)[0].tolist() == [True, True, True, True, False]
    assert delaunay_edges(np.zeros((6, 2))).diagonal().all()


def test_geo_attention_prefers_near_neighbours_and_namesakes():
    labels, (metres, similarity) = np.full((1, 20), -1), np.zeros((2, 1, 20), np.float32)
    labels[0, :3], metres[0, :3], similarity[0, 2] = [1, 2, 3], [10, 200, 200], 1
    weights = neighbours._attention(labels, metres, similarity, np.array([12, 60, 300], "f"))
    scores = neighbours._scores(labels.clip(min=0), weights, similarity, np.arange(4)[None], 4)[
        :, 0
    ]
    _, near, far, namesake = scores[neighbours.STREET]
    assert near > far == namesake > 0
    assert scores[neighbours.NAMESAKE].argmax() == 3
    assert (scores[:, 0] == 0).all()
