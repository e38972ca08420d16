"""Tiny random ModernBERT checkpoints, and labelled texts to train them on."""

import json
import random

import torch
import transformers
from tokenizers import processors

from tests.support.tiny import make_tokenizer

AD = "WINNER! You have won a free prize. Call 09061701461 now to claim, or txt WIN to 80086"
PLAIN = "Could you explain how the tides work, and why there are two of them each day?"
MMBERT = {"vocab_size": 256_000, "pad_token_id": 0, "local_rope_theta": 160_000.0}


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
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.dim() == 1:
                parameter += 0.3 * torch.randn_like(parameter)
        if damage:
            damage(model)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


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
