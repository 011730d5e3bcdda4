"""LangChain, through the subclass in Credence's `langchain` extra."""

import os

from credence.integrations.langchain import ChatCredence

chat = ChatCredence(
    model=os.getenv("CREDENCE_MODEL", "ibm-granite/granite-4.0-350m"),
    base_url=os.getenv("CREDENCE_URL", "http://127.0.0.1:8000/v1"),
    api_key=os.getenv("CREDENCE_API_KEY", "unused"),
    temperature=0,
)

reply = chat.invoke("What is the capital of France?")
print("invoke:", reply.text, reply.response_metadata["confidence"]["score"])

first, *rest = chat.stream("What is the capital of France?")
reply = sum(rest, first)
print("stream:", reply.text, reply.response_metadata["confidence"]["score"])
