"""Fine-tunes the upper layers of a ModernBERT, BERT or XLM-R encoder."""

import random
import shutil
from pathlib import Path
from typing import Any

import torch
import transformers
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm

from gateway.engines.classifier.encoders.architecture import CLASSIFIER_CLASSES, read_architecture
from gateway.engines.classifier.encoders.tokens import EncoderTokenizer
from gateway.errors import GatewayError
from gateway.moderation.training.base import TOKENIZER_FILES, read_base_tensors

BATCH = 16
LEARNING_RATE = 1e-4
LABELS = ["ad", "normal"]


def finetune(
    base: Path, material: list[tuple[str, bool]], target: Path, *, epochs: int, layers: int
) -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    architecture = read_architecture(base)  # refuses what could not be served afterwards
    tokenizer = EncoderTokenizer(base, architecture.max_tokens)
    model = _load(base, architecture.model_type, layers).to(device).train()
    rows = [(torch.tensor(tokenizer.encode(text)), int(not ad)) for text, ad in material]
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
    for name in TOKENIZER_FILES:
        if (base / name).exists():
            shutil.copyfile(base / name, target / name)


def _cpu_has_bfloat16() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _load(base: Path, model_type: str, layers: int) -> Any:
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]  # a new head is expected
    family = getattr(transformers, CLASSIFIER_CLASSES[model_type])
    config = family.config_class.from_json_file(base / "config.json")
    config.id2label = dict(enumerate(LABELS))
    config.label2id = {label: index for index, label in enumerate(LABELS)}
    config.problem_type = "single_label_classification"
    # Given the tensors, transformers opens no file, so it cannot choose to read a pickle.
    model, loading = family.from_pretrained(
        None,
        config=config,
        state_dict=read_base_tensors(base),
        dtype=torch.float32,
        ignore_mismatched_sizes=True,
        output_loading_info=True,
    )
    unread = [*loading["missing_keys"], *(key for key, *_ in loading["mismatched_keys"])]
    for key in sorted(unread):
        # BERT's pooler is part of the head, and many bases have none.
        if key.startswith(f"{model.base_model_prefix}.") and ".pooler." not in key:
            raise GatewayError(f"{base} lacks the tensor {key}, in the shape that its config gives")
    body = model.base_model
    stack = body.layers if model_type == "modernbert" else body.encoder.layer
    for frozen in (body.embeddings, *stack[:-layers]):
        frozen.requires_grad_(False)
    return model


def _batches(
    rows: list[tuple[torch.Tensor, int]], chance: random.Random
) -> list[list[tuple[torch.Tensor, int]]]:
    """Batch one epoch's rows by similar length, so that little of the work is padding."""
    ordered = sorted(rows, key=lambda row: len(row[0]) * chance.uniform(0.9, 1.1))
    batches = [ordered[start : start + BATCH] for start in range(0, len(ordered), BATCH)]
    chance.shuffle(batches)
    return batches
