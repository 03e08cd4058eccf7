from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings
from tiny_models import make_posts, save_joint_model
from towns import town

from placekind import PlaceClassifier, PostClassifier
from placekind.cli import main

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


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


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    return save_joint_model(tmp_path_factory.mktemp("siglip"))


@pytest.fixture(scope="session")
def posts(tmp_path_factory):
    return make_posts(tmp_path_factory.mktemp("photos"))


@pytest.fixture(scope="session")
def new_posts(tmp_path_factory):
    return make_posts(tmp_path_factory.mktemp("photos"), 30, seed=1)


@pytest.fixture(scope="session")
def post_model(backbone, posts):
    return PostClassifier(backbone=backbone).fit(posts)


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
