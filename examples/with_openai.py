"""openai-python: create, stream, parse and async."""

import asyncio
import os

from openai import AsyncOpenAI, OpenAI
from pydantic import BaseModel

from credence.types import Confidence

server = {
    "base_url": os.getenv("CREDENCE_URL", "http://127.0.0.1:8000/v1"),
    "api_key": os.getenv("CREDENCE_API_KEY", "unused"),
}
client = OpenAI(**server)
model = client.models.list().data[0].id
request = {
    "model": model,
    "messages": [{"role": "user", "content": "What is the capital of France?"}],
    "temperature": 0,
}

choice = client.chat.completions.create(**request).choices[0]
print("create:", choice.message.content, Confidence(**choice.confidence).score)

with client.chat.completions.stream(**request) as stream:
    message = stream.get_final_completion().choices[0].message
print("stream:", message.content, message.confidence["score"])


class Capital(BaseModel):
    city: str


choice = client.chat.completions.parse(
    **request, response_format=Capital, extra_body={"confidence": {"fields": True}}
).choices[0]
print("parse:", choice.message.parsed.city, choice.confidence["fields"]["/city"])


async def streamed():
    async with AsyncOpenAI(**server) as client:
        text = ""
        async for chunk in await client.chat.completions.create(**request, stream=True):
            [choice] = chunk.choices
            text += choice.delta.content or ""
            if choice.finish_reason:
                print("async:", text, choice.confidence["score"])


asyncio.run(streamed())
