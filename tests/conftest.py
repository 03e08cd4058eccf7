import logging
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings
from tiny_models import FILLERS, WORDS, make_posts, save_bert, save_joint_model, save_resnet
from towns import photographed, town

from placekind import PlaceClassifier, PostClassifier, extras
from placekind.cli import main
from placekind.kernels import stop_interpreting
from placekind.learning import folds
from placekind.learning.schedule import Schedule
from placekind.progress import log, notices

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
# Or a test would depend on how many came before it. test_kernels.py runs the kernels as Python.
stop_interpreting()


@pytest.fixture(scope="session")
def place_model():
    return PlaceClassifier().fit(town(1500))


@pytest.fixture(scope="session")
def helsinki():
    return Path(__file__).parents[1] / "examples" / "helsinki.csv"


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLACEKIND_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("PLACEKIND_CACHE_GB", raising=False)
        yield


@pytest.fixture(autouse=True)
def _no_earlier_warnings():
    notices.start()
    log.setLevel(logging.NOTSET)  # A test that ran the command has turned the messages on.


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    return save_joint_model(tmp_path_factory.mktemp("siglip"))


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    return save_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def resnet(tmp_path_factory):
    return save_resnet(tmp_path_factory.mktemp("resnet"), (16, 16, 16, 32))


@pytest.fixture(scope="session")
def street(tmp_path_factory):
    """Places to learn from, new ones, and the photos of both."""
    folder = tmp_path_factory.mktemp("street")
    (places, photos), (new, more) = photographed(folder), photographed(folder, 60, seed=1)
    return SimpleNamespace(places=places, new=new, photos=photos.vstack(more))


@pytest.fixture(scope="session")
def tiny(bert, resnet, backbone):
    """A classifier of places whose pretrained models are tiny."""

    def make(method, **options):
        photo_backbone = backbone if method == "best" else resnet
        return PlaceClassifier(method, backbone=bert, photo_backbone=photo_backbone, **options)

    return make


@pytest.fixture(scope="session")
def posts(tmp_path_factory):
    return make_posts(tmp_path_factory.mktemp("photos"))


@pytest.fixture(scope="session")
def new_posts(tmp_path_factory):
    return make_posts(tmp_path_factory.mktemp("photos"), 30, seed=1)


@pytest.fixture(scope="session")
def text_backbone(tmp_path_factory):
    return save_bert(
        tmp_path_factory.mktemp("sentences"), words=[*WORDS, *WORDS.values(), *FILLERS]
    )


@pytest.fixture(scope="session")
def tiny_posts(backbone, text_backbone):
    """A classifier of posts whose pretrained models are tiny."""
    return partial(PostClassifier, backbone=backbone, text_backbone=text_backbone)


@pytest.fixture(scope="session")
def post_model(tiny_posts, posts):
    return tiny_posts().fit(posts)


@pytest.fixture
def no_text_model(monkeypatch):
    monkeypatch.setitem(extras.MODULES, "pretrained", ("absent",))


@pytest.fixture
def short_training(monkeypatch):
    """A few steps, and calibration on one fold, for tests that run every method."""
    steps = Schedule.steps
    monkeypatch.setattr(Schedule, "steps", lambda schedule, rows: min(steps(schedule, rows), 25))
    monkeypatch.setattr(folds, "ENOUGH_HELD_OUT", 10)


@pytest.fixture
def placekind(capsys, tmp_path, monkeypatch):
    """Run the command in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=out, err=err)

    return run
