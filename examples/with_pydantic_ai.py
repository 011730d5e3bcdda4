"""pydantic-ai: typed output, a tool and a stream. The model must be one that calls tools."""

import asyncio
import os

from pydantic import BaseModel
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

provider = OpenAIProvider(
    base_url=os.getenv("CREDENCE_URL", "http://127.0.0.1:8000/v1"),
    api_key=os.getenv("CREDENCE_API_KEY", "unused"),
)
model = OpenAIChatModel(
    os.getenv("CREDENCE_MODEL", "ibm-granite/granite-4.0-350m"),
    provider=provider,
    settings={"temperature": 0},
)


class Person(BaseModel):
    name: str
    age: int


def count_stock(item: str) -> int:
    """How many of an item are in stock."""
    return 417


async def main():
    typed, question = Agent(model, output_type=Person), "Extract: Ada is 36 years old."
    print("output:", (await typed.run(question)).output)

    async with typed.run_stream(question) as stream:
        print("stream:", await stream.get_output())

    print("tool:", (await Agent(model, tools=[count_stock]).run("How many bolts are in stock?")).output)


asyncio.run(main())
