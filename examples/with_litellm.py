"""LiteLLM, which moves the fields that it does not know."""

import os

import litellm

request = {
    "model": "openai/" + os.getenv("CREDENCE_MODEL", "ibm-granite/granite-4.0-350m"),
    "api_base": os.getenv("CREDENCE_URL", "http://127.0.0.1:8000/v1"),
    "api_key": os.getenv("CREDENCE_API_KEY", "unused"),
    "messages": [{"role": "user", "content": "What is the capital of France?"}],
    "temperature": 0,
}

[choice] = litellm.completion(**request).choices
print("completion:", choice.message.content, choice.provider_specific_fields["confidence"]["score"])

text = ""
for chunk in litellm.completion(**request, stream=True):
    [choice] = chunk.choices
    text += choice.delta.content or ""
    if choice.finish_reason:
        print("stream:", text, choice.confidence["score"])
