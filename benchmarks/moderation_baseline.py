"""A /predict server built to the description of laya-ad's, for comparison on the same weights.

torch's dynamic int8, at most 128 tokens, batches of up to 48 gathered for 20 ms and sorted by
length, a short and a long queue split at 64 tokens, and a text older than 2 s first.
"""

import argparse
import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import torch
import transformers
import uvicorn
from fastapi import FastAPI

from gateway.engines.cores import usable_cores


@dataclass(eq=False)
class Text:
    tokens: list[int]
    arrived: float
    probabilities: asyncio.Future[list[float]]


def build(folder: str) -> FastAPI:
    torch.set_num_threads(usable_cores())
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder)
    exact = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    model = torch.ao.quantization.quantize_dynamic(exact, {torch.nn.Linear})  # type: ignore[no-untyped-call]
    queues: list[list[Text]] = [[], []]
    computing = asyncio.Lock()  # one batch at a time, so that threads do not fight for cores

    @torch.inference_mode()
    def forward(batch: list[Text]) -> list[list[float]]:
        inputs = tokenizer.pad({"input_ids": [text.tokens for text in batch]}, return_tensors="pt")
        return list(model(**inputs).logits.softmax(1).tolist())

    async def drain(queue: list[Text]) -> None:
        while True:
            if len(queue) < 48:
                await asyncio.sleep(0.02)
            async with computing:
                if not queue:
                    continue
                anchor = len(queue[0].tokens) if time.monotonic() - queue[0].arrived > 2 else 0
                batch = sorted(queue, key=lambda text: abs(len(text.tokens) - anchor))[:48]
                queue[:] = [text for text in queue if text not in batch]
                for text, row in zip(batch, await asyncio.to_thread(forward, batch), strict=True):
                    text.probabilities.set_result(row)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        workers = asyncio.gather(*map(drain, queues))
        yield
        workers.cancel()

    app = FastAPI(lifespan=lifespan)
    app.get("/health")(lambda: {"status": "ok"})

    @app.post("/predict")
    async def predict(body: dict[str, Any]) -> dict[str, Any]:
        futures = []
        for tokens in tokenizer(body["texts"], truncation=True, max_length=128)["input_ids"]:
            futures.append(asyncio.get_running_loop().create_future())
            queues[len(tokens) > 64].append(Text(tokens, time.monotonic(), futures[-1]))
        return {"results": [{"probs": await future} for future in futures]}

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--port", type=int, required=True)
    arguments = parser.parse_args()
    uvicorn.run(build(arguments.folder), port=arguments.port, timeout_keep_alive=600)
