"""Tiny pretrained-style models with random weights, and posts that even they can tell apart."""

import numpy as np
import polars as pl
import safetensors.torch
import torch
import towns
import transformers as tf
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers, processors

COLOURS = {"cafe": (200, 40, 40), "gym": (40, 40, 200), "park": (40, 200, 40)}
WORDS = {"cafe": "espresso", "gym": "barbell", "park": "picnic"}
FILLERS = ["so", "good", "today", "with", "friends", "again", "love", "it"]
TOWER = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}


def save_joint_model(folder, kind="siglip", seed=0):
    words = ["<pad>", "<unk>", "<bos>", "<eos>", *WORDS, *WORDS.values(), *FILLERS]
    tokenizer = Tokenizer(models.WordLevel({w: n for n, w in enumerate(words)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    template = "$A <eos>" if kind == "siglip" else "<bos> $A <eos>"
    tokenizer.post_processor = processors.TemplateProcessing(
        single=template, special_tokens=[("<bos>", 2), ("<eos>", 3)]
    )
    tf.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>").save_pretrained(
        folder
    )
    text = TOWER | {"vocab_size": len(words), "max_position_embeddings": 8}
    text |= {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
    towers = {"text_config": text, "vision_config": TOWER | {"image_size": 28, "patch_size": 4}}
    torch.manual_seed(seed)
    if kind == "siglip":
        tf.SiglipModel(tf.SiglipConfig(**towers)).save_pretrained(folder)
        tf.SiglipImageProcessorPil(size={"height": 28, "width": 28}).save_pretrained(folder)
    else:
        tf.CLIPModel(tf.CLIPConfig(**towers, projection_dim=16)).save_pretrained(folder)
        tf.CLIPImageProcessorPil(size={"shortest_edge": 28}, crop_size=28).save_pretrained(folder)
    return folder


def save_bert(folder, seed=0, kind="bert", words=()):
    marks = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    pieces = [*marks, *map(str.lower, towns.WORDS.values()), *towns.SYLLABLES, "old", *words]
    pieces += [f"##{syllable}" for syllable in towns.SYLLABLES]
    tf.BertTokenizer({piece: n for n, piece in enumerate(pieces)}).save_pretrained(folder)
    torch.manual_seed(seed)
    sizes = TOWER | {"vocab_size": len(pieces), "initializer_range": 0.2}
    tf.AutoModel.from_config(tf.AutoConfig.for_model(kind, **sizes)).save_pretrained(folder)
    return folder


def save_resnet(folder, widths=(4, 512)):
    torch.manual_seed(0)
    config = tf.ResNetConfig(
        embedding_size=4, hidden_sizes=list(widths), depths=[1] * len(widths), layer_type="basic"
    )
    tf.ResNetModel(config).save_pretrained(folder)
    return folder


def save_vgg(folder):
    """timm's names, with one convolution between poolings."""
    torch.manual_seed(0)
    shapes = {f"features.{3 * n}": (3, 3, 3, 3) for n in range(5)}
    shapes |= {"pre_logits.fc1": (16, 3, 7, 7), "pre_logits.fc2": (4096, 16, 1, 1)}
    weights = {f"{name}.weight": 0.3 * torch.randn(shape) for name, shape in shapes.items()}
    weights |= {f"{name}.bias": torch.full(shape[:1], 0.1) for name, shape in shapes.items()}
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text("{}")
    return folder


def make_posts(folder, count=90, seed=0):
    """Each category has its word and its colour."""
    rng, rows = np.random.default_rng(seed), []
    for number in range(count):
        category = list(WORDS)[number % 3]
        path = folder / f"{seed}-{number}.png"
        pixels = rng.normal(COLOURS[category], 20, (20, 30, 3)).clip(0, 255)
        Image.fromarray(pixels.astype(np.uint8)).save(path)
        text = " ".join(rng.permutation([WORDS[category], *rng.choice(FILLERS, 3)]))
        rows.append({"text": text, "image": str(path), "category": category})
    return pl.DataFrame(rows)
