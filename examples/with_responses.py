"""OpenAI's Responses API, through openai-python and the OpenAI Agents SDK."""

import asyncio
import os

from agents import Agent, OpenAIResponsesModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI

client = AsyncOpenAI(
    base_url=os.environ.get("CREDENCE_URL", "http://127.0.0.1:8000/v1"),
    api_key=os.environ.get("CREDENCE_API_KEY", "unused"),
)
set_tracing_disabled(True)  # or the SDK sends each run to OpenAI


@function_tool
def stock_of(item: str) -> int:
    """Look up how many of an item are in the warehouse."""
    return 417


async def main() -> None:
    model = (await client.models.list()).data[0].id
    response = await client.responses.create(
        model=model, input="What is the capital of France?", temperature=0
    )
    print("create:", response.output_text, response.confidence["score"])

    # Given a bare name, the SDK would take the part before its slash for a provider.
    agent = Agent(
        name="Clerk",
        model=OpenAIResponsesModel(model, client),
        instructions="Use the tool.",
        tools=[stock_of],
    )
    agent.model_settings.temperature = 0
    question = "How many bolts are in the warehouse?"
    print("run:", (await Runner.run(agent, question)).final_output)

    # The SDK keeps a response's own fields only in the raw events of a stream.
    run = Runner.run_streamed(agent, question)
    async for event in run.stream_events():
        if event.type == "raw_response_event" and event.data.type == "response.completed":
            confidence = event.data.response.confidence
    print("stream:", run.final_output, confidence["score"])


asyncio.run(main())
