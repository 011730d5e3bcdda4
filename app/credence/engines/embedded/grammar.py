"""Holding an answer to a JSON schema, with llguidance."""

from functools import cached_property
from typing import Any

import llguidance
import llguidance.hf
import numpy as np
import pydantic_core
import torch

from credence.engines.base import Json
from credence.errors import RequestError
from credence.memo import once_a_request

MAX_SCHEMA_BYTES = 2**18


class Grammar:
    """One choice's place in its schema."""

    def __init__(self, matcher: llguidance.LLMatcher) -> None:
        self._matcher = matcher

    def copy(self) -> "Grammar":
        return Grammar(self._matcher.deep_copy())

    def masked(self, logits: torch.Tensor) -> torch.Tensor:
        bits = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
        if self._matcher.is_error():
            raise RequestError("The schema is too large or too complex to follow.", param="response_format")
        allowed = np.unpackbits(bits, count=len(logits), bitorder="little").view(bool)
        return torch.where(torch.from_numpy(allowed), logits, -torch.inf)

    def advance(self, token: int) -> None:
        self._matcher.consume_token(token)


@once_a_request
def _grammar_of(schema: Json) -> str:
    if len(written := pydantic_core.to_json(schema)) > MAX_SCHEMA_BYTES:
        raise ValueError(f"it is too large, at over {MAX_SCHEMA_BYTES // 2**10} KiB.")
    return llguidance.LLMatcher.grammar_from_json_schema(written.decode())


class Grammars:
    def __init__(self, tokenizer: Any, vocabulary_size: int) -> None:
        self._tokenizer = tokenizer
        self._vocabulary_size = vocabulary_size

    def compile(self, response_format: Json) -> Grammar | None:
        match response_format:
            case {"type": "text"}:
                return None
            case {"type": "json_object"}:
                schema: Json = {"type": "object"}
            case {"type": "json_schema", "json_schema": {"schema": dict(schema)}}:
                pass
            case _:
                raise RequestError(
                    "`response_format` must be of type text, json_object, or json_schema with a schema.",
                    param="response_format",
                )
        try:
            grammar = _grammar_of(schema)
            matcher = llguidance.LLMatcher(self._vocabulary, grammar, log_level=0)
            if matcher.is_error():
                raise ValueError(matcher.get_error())
        except (ValueError, TypeError, RecursionError) as error:
            raise RequestError(
                f"The schema cannot be used: {str(error)[:500]}", param="response_format"
            ) from None
        return Grammar(matcher)

    @cached_property
    def _vocabulary(self) -> llguidance.LLTokenizer:
        return llguidance.hf.from_tokenizer(self._tokenizer, self._vocabulary_size)
