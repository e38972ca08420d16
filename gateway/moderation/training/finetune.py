"""Fine-tunes the upper layers of a ModernBERT encoder."""

import random
from pathlib import Path
from typing import Any

import torch
import transformers
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm

from gateway.engines.classifier.architecture import Architecture
from gateway.engines.classifier.encoder import load_tokenizer
from gateway.errors import GatewayError
from gateway.moderation.training.fit import Lesson
from gateway.weights.json_file import read_json

BATCH = 16
LEARNING_RATE = 1e-4
LABELS = ["ad", "normal"]


def finetune(base: Path, material: list[Lesson], target: Path, *, epochs: int, layers: int) -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    tokenizer = load_tokenizer(base)
    model = _load(base, layers).to(device).train()
    rows = [(torch.tensor(tokenizer.encode(text).ids), int(not ad)) for text, ad in material]
    chance = random.Random(0)
    batches = [batch for _ in range(epochs) for batch in _batches(rows, chance)]

    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimiser = torch.optim.AdamW(trained, LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min(10 * (step + 1), len(batches) - step) / len(batches)
    )
    # Where bfloat16 is emulated, it is many times slower than float32.
    native = torch.cuda.is_bf16_supported() if device == "cuda" else _cpu_has_bfloat16()
    for batch in (bar := tqdm(batches, "fine-tuning", unit="batch", mininterval=2)):
        texts = [tokens for tokens, _ in batch]
        with torch.autocast(device, torch.bfloat16, enabled=native):
            loss = model(
                input_ids=pad_sequence(texts, True, model.config.pad_token_id or 0).to(device),
                attention_mask=pad_sequence([torch.ones_like(t) for t in texts], True).to(device),
                labels=torch.tensor([label for _, label in batch], device=device),
            ).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        bar.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
    model.save_pretrained(target)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        if (base / name).exists():
            (target / name).write_bytes((base / name).read_bytes())


def _cpu_has_bfloat16() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _load(base: Path, layers: int) -> Any:
    read_json(base / "config.json", Architecture)  # refuses what could not be served afterwards
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]  # a new head is expected
    family: Any = transformers.ModernBertForSequenceClassification
    model, loading = family.from_pretrained(
        base,
        id2label=dict(enumerate(LABELS)),
        label2id={label: index for index, label in enumerate(LABELS)},
        problem_type="single_label_classification",
        dtype=torch.float32,
        use_safetensors=True,
        ignore_mismatched_sizes=True,
        output_loading_info=True,
    )
    if missing := sorted(key for key in loading["missing_keys"] if key.startswith("model.")):
        raise GatewayError(f"{base} lacks the tensor {missing[0]}")
    for frozen in (model.model.embeddings, *model.model.layers[:-layers]):
        frozen.requires_grad_(False)
    return model


def _batches(
    rows: list[tuple[torch.Tensor, int]], chance: random.Random
) -> list[list[tuple[torch.Tensor, int]]]:
    """One epoch, in batches of about one length, so that little of the work is padding."""
    ordered = sorted(rows, key=lambda row: len(row[0]) * chance.uniform(0.9, 1.1))
    batches = [ordered[start : start + BATCH] for start in range(0, len(ordered), BATCH)]
    chance.shuffle(batches)
    return batches
