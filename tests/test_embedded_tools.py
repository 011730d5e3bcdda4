"""Tool calls and documents on the embedded engine: the parser, the masks, the prompt and a real model."""

import json
import random
from contextlib import aclosing

import jsonschema
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import AddedToken

from credence.engines.deltas import joined
from credence.engines.embedded.call_guide import CallGuide
from credence.engines.embedded.call_parser import CLOSING, OPENING, CallParser, written_call
from credence.engines.embedded.choice import Choice
from credence.engines.embedded.grammar import Grammars
from credence.engines.embedded.messages import template_messages
from credence.engines.embedded.options import Options
from credence.engines.embedded.template import ChatTemplate
from credence.engines.embedded.tools import tool_use
from credence.engines.selection import open_embedded
from credence.errors import RequestError
from credence.scoring.generation import SCORING_FIELDS, generations_in
from credence.scoring.json_fields import find_fields
from support import MODEL, user

TOOL_MODEL = "ibm-granite/granite-4.0-350m"


def tool(name, parameters=None, **more):
    return {"type": "function", "function": {"name": name, "parameters": parameters, **more}}


def arguments_of(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


WEATHER = tool("weather", arguments_of(city={"type": "string"}))
UNIT = arguments_of(unit={"$ref": "#/$defs/unit"}) | {"$defs": {"unit": {"enum": ["°C", "K"]}}}
PARIS = written_call("weather", {"city": "Paris"})
CALLED = {"id": "a", "type": "function", "function": {"name": "weather", "arguments": '{"city":"Paris"}'}}
EXCHANGE = [
    *user("Weather in Paris?"),
    {"role": "assistant", "content": None, "tool_calls": [CALLED]},
    {"role": "tool", "tool_call_id": "a", "content": [{"type": "text", "text": "17 degrees"}]},
]
ASK = {"model": TOOL_MODEL, "messages": EXCHANGE[:1], "tools": [WEATHER], "temperature": 0, "max_tokens": 30}


def calls_in(pieces):
    return [(piece["function"]["name"], json.loads(piece["function"]["arguments"])) for piece in pieces]


def parsed(parts):
    parser = CallParser()
    results = [*map(parser.feed, parts), parser.flush()]
    pieces = [piece for _, found in results for piece in found]
    assert [piece["index"] for piece in pieces] == list(range(len(pieces)))
    return "".join(content for content, _ in results), calls_in(pieces)


def texts_of(*fragments):
    return st.lists(st.sampled_from(fragments), max_size=10).map("".join)


NOISE = (OPENING, CLOSING, "<tool", "<", "\n", " ", '"', "\\", "{", "}", "é", '{"name": "f"}')


@given(texts_of(*NOISE, PARIS, PARIS[:-14], written_call("f", {"a": CLOSING})), st.randoms())
def test_chunk_breaks_do_not_matter(text, rng):
    cuts = sorted(rng.choices(range(len(text) + 1), k=5))
    parts = [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    assert parsed(parts) == parsed(text) == parsed([text])


@given(texts_of(*NOISE))
def test_text_without_a_whole_call_comes_back_as_it_was(text):
    assert parsed(text) == (text, [])


@given(
    st.sampled_from(["", "Let me look.\n"]),
    st.lists(st.dictionaries(texts_of(*NOISE), texts_of(*NOISE), max_size=2), max_size=3),
)
def test_written_calls_are_read_back(preface, arguments):
    text = preface + "".join(written_call("f", own) + "\n" for own in arguments)
    assert parsed(text) == (preface, [("f", own) for own in arguments])


@pytest.mark.parametrize(
    "arguments", ["[]", '{"a": NaN}', '{"a": 1e999}', '{"a": "\\ud83d"}', "[" * 5000, "{"]
)
def test_a_malformed_call_is_content_and_spares_the_next(arguments):
    bad = f'{OPENING}\n{{"name": "f", "arguments": {arguments}}}\n{CLOSING}'
    assert parsed([bad + PARIS]) == (bad, [("weather", {"city": "Paris"})])


def test_a_cut_off_call_is_content_until_its_json_is_whole():
    whole = PARIS.rindex("}") + 1
    for end in range(whole):
        assert parsed([PARIS[:end]]) == (PARIS[:end], [])
    assert parsed([PARIS[:whole]]) == ("", [("weather", {"city": "Paris"})])


@pytest.fixture(scope="module", params=["spelled", "special"])
def scripted(request):
    """A function that gives the reply of a model that wants to write a text, and else writes at random."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    if request.param == "special":
        tokenizer.add_tokens([AddedToken(tag, special=True) for tag in (OPENING, CLOSING)], True)
    grammars, ends = Grammars(tokenizer, len(tokenizer)), frozenset([tokenizer.eos_token_id])
    noise = torch.rand(len(tokenizer), generator=torch.Generator().manual_seed(0))

    def reply(text, **fields):
        options = Options(model="", messages=[], temperature=0, logprobs=True, **fields)
        use = tool_use(options.tools, options.tool_choice, options.parallel_tool_calls)
        grammar = grammars.compile(options.response_format, use)
        guide = CallGuide(use, grammars.for_calls(use, grammar is None), ends)
        choice = Choice(0, options, [], 120, tokenizer.backend_tokenizer, ends, grammar, guide)
        wanted, deltas, rng = tokenizer.encode(text), [], random.Random(0)
        while not (deltas and deltas[-1].finish_reason):
            logits = noise.roll(rng.randrange(len(noise)))
            logits[tokenizer.eos_token_id] = 2
            logits[wanted[len(deltas) : len(deltas) + 1]] = 3
            deltas.append(choice.step(logits))
        whole = joined(deltas)
        assert len(whole.tokens) == len(whole.logprobs) == len(whole.token_ids) == len(deltas)
        return whole

    return reply


def test_auto_leaves_the_text_free_and_keeps_the_tags_among_the_tokens(scripted):
    text = f"One moment.\n{PARIS}\n{written_call('unknown', {})}"
    reply = scripted(text, tools=[WEATHER])
    assert (reply.content, reply.finish_reason) == ("One moment.\n", "tool_calls")
    assert calls_in(reply.tool_calls) == [("weather", {"city": "Paris"}), ("unknown", {})]
    assert "".join(reply.tokens[:-1]) == text
    assert len({call["id"] for call in reply.tool_calls}) == 2


@pytest.mark.parametrize("stop", [[], ["a stop string that holds text back"]])
def test_without_parallel_calls_the_turn_ends_after_one(scripted, stop):
    reply = scripted(f"{PARIS}\n{PARIS}", tools=[WEATHER], parallel_tool_calls=False, stop=stop)
    assert (reply.content, len(reply.tool_calls), reply.finish_reason) == (None, 1, "tool_calls")


@pytest.mark.parametrize(
    ("text", "fields", "finish_reason"),
    [
        ("Hello", {"tools": [tool("set", UNIT)], "tool_choice": "required"}, "tool_calls"),
        (PARIS, {"tools": [WEATHER, tool("set", UNIT)], "tool_choice": tool("set")}, "stop"),
        (written_call("set", {"unit": 5}), {"tools": [tool("set", UNIT, strict=True)]}, "tool_calls"),
    ],
)
def test_forced_and_strict_calls_keep_to_their_schema(scripted, text, fields, finish_reason):
    reply = scripted(text, **fields)
    [(name, arguments)] = calls_in(reply.tool_calls)
    jsonschema.validate(arguments, UNIT)
    assert (name, reply.finish_reason) == ("set", finish_reason)


def test_none_makes_no_call(scripted):
    reply = scripted(PARIS, tools=[WEATHER], tool_choice="none")
    assert (reply.tool_calls, reply.finish_reason) == ([], "stop")
    assert OPENING not in reply.tokens


def test_a_response_format_binds_the_answer_and_leaves_calls_open(scripted):
    fields = {"tools": [WEATHER], "response_format": {"type": "json_schema", "json_schema": {"schema": UNIT}}}
    assert calls_in(scripted(PARIS, **fields).tool_calls) == [("weather", {"city": "Paris"})]
    assert scripted('{"unit": "K"}', **fields).content == '{"unit": "K"}'
    assert "city" not in scripted('{"city": 1}', **fields).content


@pytest.mark.parametrize(
    "fields", [{"tools": [WEATHER]}, {"documents": [{"text": "a"}]}, {"messages": EXCHANGE}]
)
async def test_a_template_that_would_drop_a_field_refuses_it(embedded, fields):
    request = {"model": MODEL, "messages": user("Hi")} | fields
    for call in (embedded.complete(request), embedded.tokenize(MODEL, request["messages"], request)):
        with pytest.raises(RequestError, match="chat template ignores") as refusal:
            await call
        assert [refusal.value.param] == list(fields)


def test_earlier_calls_go_in_the_content_where_the_template_looks_there():
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    template = ChatTemplate(tokenizer)
    with pytest.raises(RequestError, match=OPENING):
        template.require_known_calls()
    tokenizer.chat_template = '{{ tools }} <tool_call>{"arguments": ...}' + tokenizer.chat_template
    assert f"assistant\n{PARIS}" in ChatTemplate(tokenizer).render(template_messages(EXCHANGE), {})


@pytest.fixture(scope="module")
def granite():
    with open_embedded(TOOL_MODEL) as engine:
        yield engine


async def test_a_real_call_is_scored_by_field_and_can_be_continued(granite):
    reply = await granite.complete(ASK | SCORING_FIELDS)
    [delta], [answer] = reply.deltas, generations_in(reply)
    assert (delta.content, delta.finish_reason) == (None, "tool_calls")
    assert calls_in(delta.tool_calls) == [("weather", {"city": "Paris"})]
    assert reply.prompt_ids == await granite.tokenize(TOOL_MODEL, ASK["messages"], ASK)
    field = find_fields(answer)["/0/city"]
    assert "Paris" in "".join(answer.tokens[field.first_token : field.tokens])
    async with aclosing(granite.stream(ASK, after=answer.all_ids[:-2])) as chunks:
        rest = [token async for chunk in chunks for delta in chunk.deltas for token in delta.token_ids]
    assert rest == delta.token_ids[-3:]


async def test_the_prompt_has_documents_calls_and_results_as_vllm_writes_them(granite):
    ids = await granite.tokenize(TOOL_MODEL, EXCHANGE, ASK | {"documents": [{"text": "It rains."}]})
    prompt = await granite.detokenize(TOOL_MODEL, ids)
    described = '{"type": "function", "function": {"name": "weather", "description": null, "parameters": {'
    for part in (described, '{"text": "It rains."}', PARIS, "<tool_response>\n17 degrees\n"):
        assert part in prompt


@pytest.mark.parametrize(
    ("change", "param"),
    [
        ({"tools": [7]}, "tools.0"),
        ({"tools": [{"type": "function"}]}, "tools.0.function"),
        ({"tools": [tool('a"b')]}, "tools.0.function.name"),
        ({"tools": [tool("f", [])]}, "tools.0.function.parameters"),
        ({"tools": [WEATHER, WEATHER]}, "tools"),
        ({"tools": [tool(f"f{number}") for number in range(129)]}, "tools"),
        ({"tools": [tool("f", description="x" * 10**6)]}, "messages"),
        ({"tools": [tool("f", arguments_of(a={"type": 7}), strict=True)]}, "tools"),
        ({"tools": [tool("f", {"$ref": "#/nowhere"})], "tool_choice": "required"}, "tools"),
        ({"tools": [tool("f", {"type": "array"})], "tool_choice": "required"}, "tools"),
        ({"tools": [], "tool_choice": "required"}, "tool_choice"),
        ({"tool_choice": tool("other")}, "tool_choice"),
        ({"tool_choice": ["auto"]}, "tool_choice"),
        ({"documents": ["text"]}, "documents"),
        ({"documents": [{}] * 1025}, "documents"),
        ({"chat_template_kwargs": {"tools": []}}, "chat_template_kwargs"),
        ({"messages": [{"role": "assistant", "tool_calls": [7]}]}, "messages.0.tool_calls.0"),
        ({"messages": [{"role": "assistant", "tool_calls": [CALLED] * 5000}]}, "messages"),
    ],
)
async def test_bad_tools_are_refused_by_name(granite, change, param):
    with pytest.raises(RequestError) as refusal:
        await granite.complete(ASK | change)
    assert refusal.value.param == param
    assert "call:" not in str(refusal.value)
