"""LangChain's `ChatOpenAI`, with the confidence that it would drop kept in `response_metadata`."""

from typing import Any

from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_openai import ChatOpenAI
from openai import BaseModel


class ChatCredence(ChatOpenAI):
    use_responses_api: bool | None = False

    def _create_chat_result(
        self, response: dict[str, Any] | BaseModel, generation_info: dict[str, Any] | None = None
    ) -> ChatResult:
        result = super()._create_chat_result(response, generation_info)
        for generation, choice in zip(result.generations, dict(response)["choices"], strict=True):
            generation.message.response_metadata["confidence"] = dict(choice).get("confidence")
        return result

    def _convert_chunk_to_generation_chunk(
        self, chunk: dict[str, Any], default_chunk_class: type, base_generation_info: dict[str, Any] | None
    ) -> ChatGenerationChunk | None:
        converted = super()._convert_chunk_to_generation_chunk(
            chunk, default_chunk_class, base_generation_info
        )
        # With `response_format`, each chunk comes inside an event of OpenAI's stream helper.
        for choice in chunk.get("chunk", chunk).get("choices") or ():
            if converted and (confidence := choice.get("confidence")):
                # Adding chunks up joins lists, so early scores and the final object need keys of their own.
                found = {"confidence": confidence} if choice["finish_reason"] else confidence
                converted.message.response_metadata |= found
        return converted
