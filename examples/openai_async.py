"""OpenAI's SDK, async: questions that are asked together are decoded in one batch."""

import asyncio
import os

from openai import AsyncOpenAI


async def ask(client: AsyncOpenAI, question: str) -> None:
    answer = await client.chat.completions.create(
        model=os.environ["MODEL"],
        messages=[{"role": "user", "content": question}],
        max_tokens=32,
        reasoning_effort="none",
    )
    print(answer.choices[0].message.content, "| backend:", answer.backend)


async def main() -> None:
    async with AsyncOpenAI(_strict_response_validation=True) as client:
        await asyncio.gather(ask(client, "Say hello."), ask(client, "Count to ten."))


asyncio.run(main())
