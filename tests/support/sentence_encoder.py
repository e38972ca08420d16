"""A tiny random sentence encoder, and a classifier folder whose head reads it."""

import io
import shutil

import numpy as np
import sentencepiece
import torch
import transformers

from gateway.engines.classifier.encoders.head import Head
from gateway.engines.classifier.encoders.sentence_files import TOKENIZER, SentenceSource
from gateway.engines.classifier.folder import BUILTINS, HEAD, NGRAMS, Manifest
from tests.support.hub import REPOSITORY
from tests.support.tiny import CORPUS

WIDTH = 64


def make_sentence_encoder(folder):
    torch.manual_seed(0)
    sizes = {"hidden_size": WIDTH, "intermediate_size": 128, "vocab_size": 128}
    config = transformers.BertConfig(num_hidden_layers=3, num_attention_heads=2, **sizes)
    model = transformers.BertModel(config).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += (0.3 if parameter.dim() == 1 else 0.05) * torch.randn_like(parameter)
    model.save_pretrained(folder)
    pieces = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS), model_writer=pieces, vocab_size=90, minloglevel=2
    )
    (folder / TOKENIZER).write_bytes(pieces.getvalue())
    return model


def make_headed_classifier(folder, logit):
    """The built-in n-grams, and a head that gives this logit whatever it reads."""
    folder.mkdir()
    shutil.copy(BUILTINS["builtin:ads"] / NGRAMS, folder)
    zeros, one = np.zeros(3 * WIDTH, np.float32), np.ones(1, np.float32)
    Head(zeros, zeros + 1, zeros[None], one, one * logit, one * 0, one * 0).save(folder / HEAD)
    encoder = SentenceSource(source=f"hf:{REPOSITORY}", revision="main")
    Manifest(version=2, held_out=0, band=(0.01, 1), sentence_encoder=encoder).save(folder)
    return {"id": "ads", "engine": "classifier", "source": str(folder), "threads": 1}
