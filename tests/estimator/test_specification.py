"""A saved model goes by its own specification, and a field is declared once."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
from towns import town

from placekind import PlaceClassifier, load
from placekind.estimator.specification import Part
from placekind.places.paper_methods import PAPER_METHODS
from placekind.places.views import View, vector_features


class LengthView(View):
    def __init__(self, context, *, scale=1.0):
        super().__init__(context)
        self.scale, self.width = scale, 1

    def features(self, places):
        lengths = places.names.str.len_chars().to_numpy()[:, None]
        return vector_features((self.scale * lengths).astype(np.float32))


def test_a_new_view_is_one_class_and_one_row_and_its_model_outlives_the_row(tmp_path, monkeypatch):
    monkeypatch.setitem(
        PAPER_METHODS, "mine", replace(PAPER_METHODS["wtf"], scorers={"a": Part.of(LengthView)})
    )
    model = PlaceClassifier("mine").fit(town(100))
    model.save(tmp_path / "model")
    saved = json.loads((tmp_path / "model" / "placekind.json").read_bytes())["specification"]
    assert saved["scorers"] == {"a": {"name": "LengthView", "settings": {"scale": 1.0}}}
    monkeypatch.undo()
    monkeypatch.setitem(LengthView.__init__.__kwdefaults__, "scale", 5.0)
    assert np.array_equal(
        load(tmp_path / "model").predict_proba(town(9)), model.predict_proba(town(9))
    )


DECLARED = """
from placekind.tables import fields
fields.PLACE_FIELDS.append(slogan := fields.Field("slogan", spellings=("motto",)))
fields.FIELDS["slogan"] = slogan

from click.testing import CliRunner
from placekind import read_places
from placekind.cli import MAIN
from placekind.places.data import Places
from placekind.places.methods import METHODS
from placekind.web.api import Place

rows = read_places({"name": "Alder", "Motto": " Fresh  bread"}, fields=METHODS["fast"].fields)
assert Places.of(rows).texts["slogan"].to_list() == ["Fresh bread"]
assert "--slogan-column" in CliRunner().invoke(MAIN, ["places", "train", "--help"]).output
assert Place(slogan="Fresh bread").slogan == "Fresh bread"
"""


def test_one_declaration_brings_a_text_column_to_reader_views_command_and_server():
    subprocess.run([sys.executable, "-c", DECLARED], check=True)
