import shutil
from itertools import islice
from unittest.mock import MagicMock

import huggingface_hub
import numpy as np
import pytest
import sentencepiece
import torch
from PIL import Image
from tiny_models import save_joint_model

from placekind import PlacekindError, parallel
from placekind.encoders import runtime
from placekind.encoders.cache import Cache, content_key
from placekind.encoders.checkpoint import Checkpoint
from placekind.encoders.runtime import Network, in_torch
from placekind.encoders.vision_language import FILES, JointPhotoEncoder, JointTextEncoder

CPU = torch.device("cpu")


def encoder(kind, folder, device=CPU):
    return kind(Checkpoint(str(folder), Cache(), FILES), Cache(), device)


def cosine(one, other):
    one, other = np.asarray(one, float), np.asarray(other, float)
    return one @ other / np.linalg.norm(one) / np.linalg.norm(other)


@pytest.mark.parametrize("kind", ["siglip", "clip"])
def test_embeddings_agree_with_transformers(kind, tmp_path, posts):
    texts, photos = (
        encoder(e, save_joint_model(tmp_path, kind)) for e in (JointTextEncoder, JointPhotoEncoder)
    )
    [text], [photo] = texts.encode(["Espresso TODAY"]), photos.encode(posts["image"][:1])
    load = texts.checkpoint.load
    ids = load("AutoTokenizer")(["espresso today"], padding="max_length", max_length=8).input_ids
    pixels = load("AutoImageProcessor")(Image.open(posts["image"][0]), return_tensors="pt")
    with torch.no_grad():
        expected = load("AutoModel")(input_ids=torch.tensor(ids), **pixels)
    assert cosine(text[0], expected.text_embeds[0]) > 0.999
    assert cosine(photo[0], expected.image_embeds[0]) > 0.999
    assert (len(text), len(photo)) == (1 + 2, 1 + 49)


@pytest.mark.parametrize(
    "device",
    [
        "cpu",
        pytest.param(
            "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
        ),
    ],
)
def test_the_half_precision_path_agrees_with_float32(backbone, device):
    photos, texts = encoder(JointPhotoEncoder, backbone), encoder(JointTextEncoder, backbone)
    pixels = np.random.default_rng(0).normal(size=(2, 3, 28, 28)).astype(np.float32)
    for tower, inputs in [(photos, pixels), (texts, np.arange(16).reshape(2, 8))]:
        half, full = (
            in_torch(Network(tower.load(), tower.forward), *mode)(inputs).ravel()
            for mode in [(torch.device(device), torch.float16), (CPU, torch.float32)]
        )
        assert cosine(half, full) > 0.999


def test_the_end_of_a_long_text_is_read(backbone):
    start = "so good today " * 60
    one, other = encoder(JointTextEncoder, backbone).encode([start + "picnic", start + "barbell"])
    assert one.shape == (1 + 64, 32)
    assert not np.array_equal(one[0], other[0])


def test_an_interrupted_run_resumes_and_a_second_encodes_nothing(backbone, tmp_path):
    paths = [str(tmp_path / f"{shade}.png") for shade in range(40)]
    for shade, path in enumerate(paths):
        Image.new("RGB", (5, 5), (shade, 1, 2)).save(path)
    interrupted, resumed, second = (encoder(JointPhotoEncoder, backbone) for _ in range(3))
    list(islice(interrupted.encode(paths), 10))
    results = list(resumed.encode(paths))
    assert 10 <= interrupted.encoded_count == 40 - resumed.encoded_count < 40

    renamed = [shutil.move(path, path + ".moved") for path in paths]
    assert np.array_equal(list(second.encode(renamed)), results)
    assert second.encoded_count == 0

    Image.new("RGB", (5, 5), "white").save(renamed[0], "PNG")
    assert not np.array_equal(next(second.encode(renamed[:1])), results[0])


def test_other_weights_in_the_same_folder_do_not_use_the_old_features(tmp_path):
    results = [
        next(encoder(JointTextEncoder, save_joint_model(tmp_path, seed=seed)).encode(["picnic"]))
        for seed in (0, 1)
    ]
    assert not np.allclose(*results, atol=0.01)


def test_a_failed_download_says_how_to_use_a_folder(monkeypatch):
    def fail(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", fail)
    with pytest.raises(PlacekindError, match=r"(?s)no route.*--backbone FOLDER"):
        Checkpoint("some/model", Cache()).folder.exists()


def test_a_missing_folder_is_not_looked_for_online(tmp_path):
    with pytest.raises(PlacekindError, match="There is no folder"):
        Checkpoint(str(tmp_path / "moved"), Cache()).folder.exists()


def test_pickled_weights_are_not_loaded(backbone, tmp_path):
    folder = shutil.copytree(backbone, tmp_path / "model")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(PlacekindError, match="safetensors"):
        next(encoder(JointTextEncoder, folder).encode(["picnic"]))


@pytest.mark.parametrize(("abilities", "precision"), [(["FP16"], "f32"), (["BF16"], "bf16")])
def test_openvino_keeps_to_the_thread_limit_and_never_uses_float16(
    abilities, precision, monkeypatch
):
    core = MagicMock()
    core.get_property.return_value = abilities
    request = core.compile_model().create_infer_request()
    request.get_output_tensor().data = np.zeros((8, 1))
    monkeypatch.setattr(parallel, "_limit", None)
    parallel.limit_threads(1)
    runtime.in_openvino(core, "model.xml")(np.zeros((8, 1)))
    asked = core.compile_model.call_args.args[2]
    assert asked["NUM_STREAMS"] == "1"
    assert (asked["INFERENCE_NUM_THREADS"], asked["INFERENCE_PRECISION_HINT"]) == ("1", precision)


def test_nan_is_neither_cached_nor_taken_from_the_cache(backbone):
    broken, sound = encoder(JointTextEncoder, backbone), encoder(JointTextEncoder, backbone)
    broken._runner = lambda ids: np.full((len(ids), 9, 32), np.nan)
    with pytest.raises(PlacekindError, match="gives NaN"):
        list(broken.encode(["so good again"]))
    key = content_key(content_key(sound.recipe, sound.checkpoint.id), "so good again")
    assert Cache().get(key) is None
    Cache().put(key, np.full((4, 32), np.nan, np.float16))
    assert np.isfinite(next(sound.encode(["so good again"]))).all()
    assert np.isfinite(Cache().get(key)).all()


def test_the_first_siglips_tokenizer_loads(tmp_path):
    folder = save_joint_model(tmp_path)
    for path in folder.glob("tokenizer*"):
        path.unlink()
    with (folder / "spiece.model").open("wb") as file:
        sentences = iter(["espresso today", "picnic with friends"] * 9)
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=sentences,
            model_writer=file,
            vocab_size=19,
            model_type="char",
            minloglevel=2,
        )
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "SiglipTokenizer"}')
    [vectors] = encoder(JointTextEncoder, folder).encode(["espresso"])
    assert len(vectors) > 1
