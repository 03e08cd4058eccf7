import json

import numpy as np
import pytest
from towns import town

from placekind import PlacekindError, load


@pytest.fixture
def folder(place_model, tmp_path):
    place_model.save(tmp_path / "model")
    return tmp_path / "model"


def edit_settings(folder, **changes):
    path = folder / "placekind.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def flip_a_bit(folder):
    data = bytearray((folder / "arrays.safetensors").read_bytes())
    data[-9] ^= 1
    (folder / "arrays.safetensors").write_bytes(data)


def test_a_loaded_model_gives_the_same_answers(place_model, folder):
    places = town(200, seed=1)
    assert load(folder).annotate(places).equals(place_model.annotate(places))
    assert np.array_equal(load(folder).predict_proba(places), place_model.predict_proba(places))


def test_whoever_may_read_the_settings_may_read_the_arrays(folder):
    assert len({path.stat().st_mode for path in folder.iterdir()}) == 1


def test_a_saved_model_can_serve_another_precision(folder):
    places = town(200, seed=1)
    assert load(folder, precision=1).annotate(places)["needs_review"].all()
    assert not load(folder, precision=0.5).annotate(places)["needs_review"].all()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (flip_a_bit, "damaged"),
        (lambda f: (f / "arrays.safetensors").write_bytes(b""), "damaged"),
        (lambda f: (f / "arrays.safetensors").unlink(), "damaged"),
        (lambda f: (f / "placekind.json").write_text("{"), "damaged"),
        (lambda f: (f / "placekind.json").write_text("[]"), "damaged"),
        (lambda f: (f / "placekind.json").unlink(), "not a model folder"),
        (lambda f: edit_settings(f, categories=["one", "two"]), "damaged"),
        (lambda f: edit_settings(f, categories=[*load(f).classes_][::-1]), "damaged"),
        (lambda f: edit_settings(f, options=None), "damaged"),
        (lambda f: edit_settings(f, format_version=99), "Upgrade placekind"),
    ],
)
def test_a_damaged_model_gets_a_clear_error(folder, damage, message):
    damage(folder)
    with pytest.raises(PlacekindError, match=message):
        load(folder)


def test_saving_replaces_a_model_but_never_other_files(place_model, folder):
    flip_a_bit(folder)
    place_model.save(folder)
    assert [*load(folder).classes_] == [*place_model.classes_]
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(PlacekindError, match=r"notes\.txt"):
        place_model.save(folder)
    assert (folder / "notes.txt").read_text() == "mine"


def test_the_settings_may_be_laid_out_anew(place_model, folder):
    edit_settings(folder)
    assert [*load(folder).classes_] == [*place_model.classes_]
