"""With SigLIP 2 itself, which the first run downloads, on scikit-image's openly licensed photos."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import skimage.data
import torch
from PIL import Image

from placekind import PostClassifier

PHOTOS = Path(skimage.data.data_dir)
COFFEE = str(PHOTOS / "coffee.png")


@pytest.fixture(scope="module")
def model():
    return PostClassifier(categories=["home", "cafe", "gym", "park"])


def test_it_needs_no_labels_in_any_language(model):
    posts = [
        {"image": COFFEE},
        {"text": "New deadlift record 💪 #legday"},
        {"text": "Picknick auf der Wiese im Stadtpark"},
        {"text": "在健身房练腿"},
        {"text": "Lazy Sunday on my sofa"},
    ]
    assert model.predict(posts).tolist() == ["cafe", "gym", "park", "gym", "home"]


def test_the_fast_path_agrees_with_transformers_in_float32(model):
    load = model.model.backbones.photos.checkpoint.load
    with torch.no_grad():
        pixels = load("AutoImageProcessor")(Image.open(COFFEE), return_tensors="pt")
        expected = load("AutoModel").vision_model(**pixels).pooler_output[0].numpy()
    [vectors] = model.model.backbones.photos.encode([COFFEE])
    assert vectors[0].astype(float) @ expected / np.linalg.norm(expected) > 0.999


def test_a_word_lights_up_its_own_part_of_the_photo(model):
    path = PHOTOS / "astronaut.png"  # The flag is on the left, and the helmet on the right.
    photo = np.asarray(Image.open(path), float)
    for word, side in {"flag": 0, "helmet": 1}.items():
        lit = np.asarray(model.show_attention(word, path), float)
        halves = zip(np.hsplit(lit, 2), np.hsplit(photo, 2), strict=True)
        assert np.argmax([shown.sum() / whole.sum() for shown, whole in halves]) == side


NO_NETWORK = """
import os, sys

def forbid(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto", "urllib.Request"):
        os._exit(77)

sys.addaudithook(forbid)
from placekind.cli import main
try:
    main(sys.argv[1:])
finally:
    assert "openvino" in sys.modules and not sys.modules["openvino_telemetry"]
"""


def test_once_the_model_is_here_nothing_touches_the_network(model, tmp_path, monkeypatch):
    model.predict({"image": COFFEE, "text": "hello"})
    monkeypatch.delenv("CI", raising=False)  # OpenVINO holds its telemetry back in CI.
    images = [str(PHOTOS / "rocket.jpg"), "http://127.0.0.1:9/a.jpg"]
    pl.DataFrame({"text": ["lift-off", "espresso"], "image": images}).write_csv(tmp_path / "in.csv")
    arguments = ["posts", "annotate", "in.csv", "-o", "out.csv", "--categories", "cafe,park"]
    subprocess.run([sys.executable, "-c", NO_NETWORK, *arguments], cwd=tmp_path, check=True)
    assert pl.read_csv(tmp_path / "out.csv")["photo_problem"].count() == 1
