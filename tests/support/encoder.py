"""Tiny random encoder checkpoints, and labelled texts to train them on."""

import json
import random
import string

import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from tests.support.tiny import make_tokenizer

AD = "WINNER! You have won a free prize. Call 09061701461 now to claim, or txt WIN to 80086"
PLAIN = "Could you explain how the tides work, and why there are two of them each day?"
MMBERT = {"vocab_size": 256_000, "pad_token_id": 0, "local_rope_theta": 160_000.0}
CHARACTERS = string.ascii_letters + string.digits + string.punctuation + "你好世界"


def make_encoder(folder, *, head=True, damage=None, labels=("normal", "ad"), **overrides):
    tokenizer = make_tokenizer("llama")
    markers = [
        (token, tokenizer.convert_tokens_to_ids(token)) for token in ("<|im_start|>", "<|im_end|>")
    ]
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        single="<|im_start|> $A <|im_end|>", special_tokens=markers
    )
    settings = {
        **{"vocab_size": 448, "hidden_size": 64, "intermediate_size": 96, "local_attention": 16},
        **{"num_hidden_layers": 4, "num_attention_heads": 2, "initializer_range": 0.1},
        **dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], 1),
        **dict.fromkeys(["cls_token_id", "sep_token_id"], 1),
        "id2label": dict(enumerate(labels)),
    }
    torch.manual_seed(0)
    kind = "ModernBertForSequenceClassification" if head else "ModernBertForMaskedLM"
    model = getattr(transformers, kind)(transformers.ModernBertConfig(**settings | overrides))
    return _save(folder, model, tokenizer, damage)


def make_bert(folder, family="Bert", *, head=True, damage=None, **overrides):
    """`family` is Bert or XLMRoberta, each with its own kind of tokenizer."""
    tokenizer = _word_pieces() if family == "Bert" else _unigram()
    settings = {
        **{"vocab_size": 448, "hidden_size": 64, "intermediate_size": 96},
        **{"num_hidden_layers": 4, "num_attention_heads": 2, "initializer_range": 0.1},
        "id2label": {0: "normal", 1: "ad"},
    }
    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(**settings | overrides)
    kind = "ForSequenceClassification" if head else "ForMaskedLM"
    model = getattr(transformers, family + kind)(config)
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer)
    return _save(folder, model, wrapped, damage)


def _word_pieces():
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
    pieces = [*special, *CHARACTERS, *(f"##{each}" for each in CHARACTERS)]
    vocabulary = {piece: token for token, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.add_special_tokens(special)
    return tokenizer


def _unigram():
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    pieces = [(each, 0.0) for each in special] + [(each, -5.0) for each in "▁" + CHARACTERS]
    tokenizer = Tokenizer(models.Unigram(pieces, unk_id=3))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    tokenizer.add_special_tokens(special)
    return tokenizer


def _save(folder, model, tokenizer, damage):
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.dim() == 1:
                parameter += 0.3 * torch.randn_like(parameter)
        if damage:
            damage(model)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def rewrite_weights(folder, rename=str, *, pickle=False):
    """`rename` gives each tensor's new name, or None to leave it out."""
    path = folder / "model.safetensors"
    tensors = {rename(name): each.clone() for name, each in load_file(path).items() if rename(name)}
    path.unlink()
    if pickle:
        torch.save(tensors, folder / "pytorch_model.bin")
    else:
        save_file(tensors, path)
    return folder


def legacy_name(name):
    return name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")


def write_examples(path, count=300):
    chance = random.Random(0)
    words = {
        "ad": ["zorblax", "cheap", "offer", "today", "buy", "discount"],
        "normal": ["weather", "the", "garden", "today", "walk", "river"],
    }
    rows = [
        {"text": " ".join(chance.choices(words[label], k=6)), "label": label}
        for label in chance.choices(list(words), k=count)
    ]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def guild_notices(count):
    """A kind of ad that no classifier knows. No two are near copies."""
    chance = random.Random(0)
    words = "garden window seven morning between paper river stone under yellow quiet bridge after"
    words = f"{words} lamp spoon winter slowly green door horse near cloud small table".split()
    return [
        " ".join([*chance.sample(words, 4), "velmish zorblax guild", *chance.sample(words, 4)])
        for _ in range(count)
    ]
