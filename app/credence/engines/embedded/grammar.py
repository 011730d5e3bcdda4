"""Holding an answer to a JSON schema, and tool calls to their functions' schemas, with llguidance."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import llguidance
import llguidance.hf
import numpy as np
import pydantic_core
import torch

from credence.engines.base import Json
from credence.engines.embedded.call_parser import CLOSING, OPENING
from credence.engines.embedded.tools import Function, ToolUse
from credence.errors import RequestError
from credence.memo import once_a_request

MAX_SCHEMA_BYTES = 2**18

# The spacing that chat templates give a call. Free white space would let a small model pad without end.
_CALL_STYLE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
_NO_ARGUMENTS = {"additionalProperties": False}
# An error's line number and listing, which are of our grammar and not of the caller's schema.
_LARK_PLACES = re.compile(r"^at \d+\(\d+\): |\n +\d+ \| .*", re.DOTALL)


class Grammar:
    """One choice's place in its schema."""

    def __init__(self, matcher: llguidance.LLMatcher, vocabulary: llguidance.LLTokenizer, param: str) -> None:
        self._matcher = matcher
        self._vocabulary = vocabulary
        self._param = param

    def copy(self) -> "Grammar":
        return Grammar(self._matcher.deep_copy(), self._vocabulary, self._param)

    def after(self, text: str) -> "Grammar | None":
        """A copy that has taken `text`, or None where the grammar does not begin so."""
        grammar = self.copy()
        return grammar if grammar._matcher.consume_tokens(self._vocabulary.tokenize_str(text)) else None

    def masked(self, logits: torch.Tensor) -> torch.Tensor:
        bits = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
        if self._matcher.is_error():
            raise RequestError("The schema is too large or too complex to follow.", param=self._param)
        allowed = np.unpackbits(bits, count=len(logits), bitorder="little").view(bool)
        return torch.where(torch.from_numpy(allowed), logits, -torch.inf)

    def advance(self, token: int) -> None:
        self._matcher.consume_token(token)


@dataclass(frozen=True)
class CallGrammar:
    """What a request's choices share about its calls."""

    tags: dict[int, str]  # those that are one token, by id
    opening: int | None  # the opening tag's id
    body: Grammar | None  # of what follows an opening tag in free text, where a function is strict


class Grammars:
    def __init__(self, tokenizer: Any, vocabulary_size: int) -> None:
        self._tokenizer = tokenizer
        self._vocabulary_size = vocabulary_size
        ids = {tag: tokenizer.backend_tokenizer.token_to_id(tag) for tag in (OPENING, CLOSING)}
        self._tag_ids: dict[str, int] = {tag: token for tag, token in ids.items() if token is not None}

    def compile(self, response_format: Json, use: ToolUse | None = None) -> Grammar | None:
        """The grammar of the whole answer, or None where its text is free."""
        schema = _schema_of(response_format)
        if use and use.is_forced:
            return self._compiled(f"start: calls\n{self._call_rules(use)}", "tools")
        if schema is None:
            return None
        written = _written(schema, "response_format")
        grammar = self._compiled(written, "response_format")
        if use and use.mode == "auto":  # as at OpenAI, the format binds the answer and leaves calls open
            return self._compiled(f"start: calls | %json {written}\n{self._call_rules(use)}", "tools")
        return grammar

    def for_calls(self, use: ToolUse, text_is_free: bool) -> CallGrammar:
        body = None
        if text_is_free and use.mode == "auto" and any(function.strict for function in use.functions):
            body = self._compiled(f'start: "\\n"? body\n{self._call_rules(use)}', "tools")
        tags = {token: tag for tag, token in self._tag_ids.items()}
        return CallGrammar(tags, self._tag_ids.get(OPENING), body)

    def _call_rules(self, use: ToolUse) -> str:
        """`calls`, `call` and `body`, in llguidance's Lark."""
        opening, closing = (
            f"<[{self._tag_ids[tag]}]>" if tag in self._tag_ids else json.dumps(tag)
            for tag in (OPENING, CLOSING)
        )
        options, schemas = [], []
        for index, function in enumerate(use.functions):
            head = json.dumps(f'{{"name": "{function.name}", "arguments": ', ensure_ascii=False)
            options.append(f"{head} arguments_{index}")
            schemas.append(f"arguments_{index}: %json {_written(_arguments_schema(function, use), 'tools')}")
        _require_small(sum(map(len, schemas)), "tools")
        rules = [
            'calls: call ("\\n" call)*' if use.parallel else "calls: call",
            f'call: {opening} "\\n" body',
            f'body: ({" | ".join(options)}) "}}\\n" {closing}',
        ]
        return "\n".join(rules + schemas)

    def _compiled(self, source: str, param: str) -> Grammar:
        """`source` is Lark or a JSON schema."""
        kind: llguidance.GrammarFormat = "json_schema" if source.startswith("{") else "lark"
        try:
            matcher = llguidance.LLMatcher(
                self._vocabulary, llguidance.grammar_from(kind, source), log_level=0
            )
            if matcher.is_error():
                raise ValueError(matcher.get_error())
        except ValueError as error:
            raise _unusable(_LARK_PLACES.sub("", str(error)), param) from None
        return Grammar(matcher, self._vocabulary, param)

    @cached_property
    def _vocabulary(self) -> llguidance.LLTokenizer:
        return llguidance.hf.from_tokenizer(self._tokenizer, self._vocabulary_size)


def _schema_of(response_format: Json) -> Json | None:
    match response_format:
        case {"type": "text"}:
            return None
        case {"type": "json_object"}:
            return {"type": "object"}
        case {"type": "json_schema", "json_schema": {"schema": dict(schema)}}:
            return schema
    raise RequestError(
        "`response_format` must be of type text, json_object, or json_schema with a schema.",
        param="response_format",
    )


def _arguments_schema(function: Function, use: ToolUse) -> Json:
    schema: Json = {}
    if function.strict or use.is_forced:
        schema = _NO_ARGUMENTS if function.parameters is None else function.parameters
    if schema.get("type", "object") != "object":
        raise _unusable(f"the parameters of {function.name} must be of type object.", "tools")
    # Only a strict function is refused for a keyword that llguidance cannot enforce.
    return schema | {"type": "object", "x-guidance": _CALL_STYLE | {"lenient": not function.strict}}


@once_a_request
def _as_json(schema: Json) -> bytes:
    return pydantic_core.to_json(schema)


def _written(schema: Json, param: str) -> str:
    try:
        written = _as_json(schema)
    except ValueError as error:
        raise _unusable(str(error), param) from None
    _require_small(len(written), param)
    return written.decode()


def _require_small(size: int, param: str) -> None:
    if size > MAX_SCHEMA_BYTES:
        raise _unusable(f"it is too large, at over {MAX_SCHEMA_BYTES // 2**10} KiB.", param)


def _unusable(reason: str, param: str) -> RequestError:
    return RequestError(f"The schema cannot be used: {reason[:500]}", param=param)
