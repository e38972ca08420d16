"""A model's estimated memory beside its worker's, after steps of the largest sizes on the CPU."""

import argparse
import asyncio
import io
from base64 import b64encode
from pathlib import Path
from typing import Any

import httpx2
import psutil
from PIL import Image

from benchmarks.serving import gateway, megabytes

SCHEMA = {"type": "json_schema", "json_schema": {"name": "any", "schema": {"type": "object"}}}


async def exercise(url: str, *, sees: bool) -> None:
    async with httpx2.AsyncClient(base_url=url, timeout=3600) as client:

        async def ask(content: Any, **fields: Any) -> None:
            body = {"messages": [{"role": "user", "content": content}], "max_tokens": 4, **fields}
            (await client.post("/v1/chat/completions", json=body)).raise_for_status()

        await asyncio.gather(*(ask(f"{n} " + "and so on " * 12, ignore_eos=True) for n in range(8)))
        await ask("A record, please.", response_format=SCHEMA)
        if sees:
            Image.new("RGB", (4000, 4000)).save(file := io.BytesIO(), "PNG")
            address = f"data:image/png;base64,{b64encode(file.getvalue()).decode()}"
            await ask([{"type": "image_url", "image_url": {"url": address}}])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gguf", type=Path)
    parser.add_argument("mmproj", type=Path, nargs="?")
    parser.add_argument("--image-tokens", type=int, default=1024)
    arguments = parser.parse_args()
    entry = {"id": "model", "source": str(arguments.gguf.absolute()), "backends": ["cpu"]}
    if arguments.mmproj:
        entry["mmproj"] = str(arguments.mmproj.absolute())
    entries = [entry | {"image_max_tokens": arguments.image_tokens}]
    with gateway(entries, load_wait_seconds=3600, hang_seconds=600) as served:
        asyncio.run(exercise(served.url, sees=bool(arguments.mmproj)))
        estimate = httpx2.get(f"{served.url}/v1/models/model").json()["memory"] / 1e6
        (session,) = httpx2.get(f"{served.url}/v1/sessions").json()["data"]
        resident = megabytes(psutil.Process(session["pid"]))
    print(
        f"estimated {estimate:.0f} MB, resident {resident:.0f} MB: {estimate / resident - 1:+.1%}"
    )


if __name__ == "__main__":
    main()
