import numpy as np
import polars as pl
import pytest
import torch
from placekind.places.views.neighbours import HEADS, GeoAttention
from towns import town

from placekind.geo.points import split_into_areas
from placekind.knowledge.prior import Prior
from placekind.places import examples
from placekind.places.baselines.spatial import delaunay_edges
from placekind.places.data import ExampleSet, Places
from placekind.places.methods import METHODS
from placekind.tables.categories import Taxonomy

VIEWS = {v.name: (v, name) for name, s in METHODS.items() for v in s.with_photos().views.values()}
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
    model.categories = ["a", "b", "c"]
    model._prior = Prior.fit(model.link(Taxonomy.of(model.categories), False), np.zeros(3, bool))
    rows = rows.with_columns(address=pl.col("name").str.head(4))
    places, labels = Places.of(rows, ["address"]), np.arange(90) % 3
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


def test_delaunay_joins_a_place_to_those_around_it_and_not_to_those_behind_them():
    points = np.array([[0, 0], [10, 0], [-5, 9], [-5, -9], [30, 1]], float)
    assert delaunay_edges(points)[0].tolist() == [True, True, True, True, False]
    assert delaunay_edges(np.zeros((6, 2))).diagonal().all()


def test_geo_attention_prefers_near_neighbours_and_namesakes():
    labels, metres, similarity = torch.full((1, 32), -1), *torch.zeros(2, 1, 32)
    labels[0, :3], metres[0, :3] = torch.tensor([0, 1, 2]), torch.tensor([10.0, 200.0, 200.0])
    similarity[0, 2] = 1
    scores = (
        GeoAttention(4)({"labels": labels, "metres": metres, "similarity": similarity})
        .scores[0]
        .detach()
    )
    near, far, namesake, _ = scores[HEADS.index((80, -1))]
    assert near > far == pytest.approx(namesake.item(), rel=0.05)
    assert scores[HEADS.index((3000, 0.5))].argmax() == 2
    assert (scores[:, 3] == 0).all()
