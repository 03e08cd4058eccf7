import numpy as np
import pytest
import torch
from towns import town

from placekind.geo.points import split_into_areas
from placekind.places.data import Places, Rehearsal
from placekind.places.methods import METHODS
from placekind.places.views import name
from placekind.places.views.neighbours import HEADS, NEIGHBOURS, GeoAttention

VIEWS = {view for method in METHODS.values() for view in method.views.values()}


@pytest.mark.parametrize("view", sorted(VIEWS, key=str))
@pytest.mark.parametrize("by_area", [False, True])
def test_a_rehearsed_place_never_sees_the_labels_hidden_from_it(view, by_area, monkeypatch):
    # Folds are dealt by category, so they would move with the changed labels.
    monkeypatch.setattr(name, "deal_folds", lambda labels, count, _: np.arange(len(labels)) % count)
    places, labels = Places.of(town(200)), np.arange(200) % 3
    areas = split_into_areas(places.points, 3) if by_area else None
    hidden = areas == areas[0] if by_area else np.arange(200) == 0
    rehearsals = [Rehearsal(np.arange(200), places, areas)]
    [before] = view(3).fit(places, labels, rehearsals, 0)
    [after] = view(3).fit(places, np.where(hidden, (labels + 1) % 3, labels), rehearsals, 0)
    assert all(np.array_equal(before[key][hidden], after[key][hidden]) for key in before)
    assert not all(np.array_equal(before[key], after[key]) for key in before)


def test_geo_attention_prefers_near_neighbours_and_namesakes():
    labels, metres, likeness = torch.full((1, NEIGHBOURS), -1), *torch.zeros(2, 1, NEIGHBOURS)
    labels[0, :3], metres[0, :3] = torch.tensor([0, 1, 2]), torch.tensor([10.0, 200.0, 200.0])
    likeness[0, 2] = 1
    votes = (
        GeoAttention(4)({"labels": labels, "metres": metres, "likeness": likeness})
        .votes[0]
        .detach()
    )
    near, far, namesake, _ = votes[HEADS.index((80, -1))]
    assert near > far == pytest.approx(namesake.item(), rel=0.05)
    assert votes[HEADS.index((3000, 0.5))].argmax() == 2
    assert (votes[:, 3] == 0).all()
