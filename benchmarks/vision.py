"""Compares a vision model's prompts and greedy answers with those of transformers.

python -m benchmarks.vision CHECKPOINT MODEL.gguf MMPROJ.gguf PICTURE[:low]...
"""

import argparse
from concurrent.futures import Future
from contextlib import closing
from pathlib import Path
from typing import Any

import PIL.Image
import torch
import transformers

from gateway import ChatRequest, Delta, Message, ModelEntry
from gateway.engines.llamacpp.adapter import LlamaCppAdapter
from gateway.neutral.requests import Image
from gateway.runtime.choices.generation import Generation
from gateway.sampling.settings import Sampling

QUESTION, ANSWER_TOKENS = "What is in this picture?", 16

Result = tuple[list[int], str, float]
"""The prompt's tokens, with -1 for an image's cell; the answer; and its first token's logprob."""


def ours(engine: LlamaCppAdapter, picture: Path, low_detail: bool) -> Result:
    image = Image(0, picture.read_bytes(), low_detail=low_detail)
    request = ChatRequest(
        id="vision",
        messages=[Message("user", QUESTION, images=[image])],
        sampling=Sampling(temperature=0),
        max_tokens=ANSWER_TOKENS,
        top_logprobs=0,
    )
    future = engine.prepare(request)
    assert isinstance(future, Future)
    generation = future.result()
    assert isinstance(generation, Generation)
    prompt = [max(token, -1) for token in generation.choices[0].sequence.tokens]
    engine.submit(generation)
    events = engine.step()
    while all(isinstance(event, Delta) for event in events):
        events += engine.step()
    deltas = [event for event in events if isinstance(event, Delta)]
    logprobs = [token.chosen.logprob or 0 for delta in deltas for token in delta.logprobs]
    return prompt, "".join(delta.text for delta in deltas), logprobs[0]


def theirs(model: Any, processor: Any, picture: Path, low_detail: bool) -> Result:
    parts = [{"type": "image"}, {"type": "text", "text": QUESTION}]
    messages = [{"role": "user", "content": parts}]
    inputs = processor(
        text=processor.apply_chat_template(messages, add_generation_prompt=True),
        images=[PIL.Image.open(picture).convert("RGB")],
        do_image_splitting=not low_detail,
        return_tensors="pt",
    )
    output = model.generate(
        **inputs,
        max_new_tokens=ANSWER_TOKENS,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
    )
    ids = inputs["input_ids"][0].tolist()
    prompt = [-1 if token == model.config.image_token_id else token for token in ids]
    answer = processor.decode(output.sequences[0, len(ids) :], skip_special_tokens=True)
    return prompt, answer, float(output.logits[0][0].log_softmax(0).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("checkpoint", "model", "mmproj"):
        parser.add_argument(name)
    parser.add_argument("pictures", nargs="+")
    arguments = parser.parse_args()
    library: Any = transformers
    processor = library.AutoProcessor.from_pretrained(arguments.checkpoint)
    model = library.AutoModelForImageTextToText.from_pretrained(
        arguments.checkpoint, dtype=torch.float32
    )
    entry = ModelEntry(
        id="vision", source=arguments.model, mmproj=arguments.mmproj, image_max_tokens=2048
    )
    with closing(LlamaCppAdapter(entry, "cpu", lambda _: None)) as engine:
        for name in arguments.pictures:
            picture, low_detail = Path(name.removesuffix(":low")), name.endswith(":low")
            prompt, answer, logprob = ours(engine, picture, low_detail)
            expected = theirs(model, processor, picture, low_detail)
            print(f"{name}: {len(prompt)} tokens, equal to transformers': {prompt == expected[0]}")
            print(f"  ours   {logprob:.3f} {answer!r}")
            print(f"  theirs {expected[2]:.3f} {expected[1]!r}", flush=True)


if __name__ == "__main__":
    main()
