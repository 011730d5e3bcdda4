"""Fields that are misplaced, mistyped or translated at the edge, on every route and both engines."""

from contextlib import closing

import pytest
from openai.types.chat.completion_create_params import CompletionCreateParamsBase

from credence.engines.embedded.engine import EmbeddedEngine
from credence.engines.http_client import HttpClient
from credence.errors import RequestError
from credence.scoring.options import ConfidenceOptions
from credence.server.misplaced import require_placed
from support import ROUTES, scripted_api, serve, user
from tiny_models import tiny_model

ASK = {"messages": user("Hi"), "max_tokens": 3}
VLLM_FIELDS = """thinking_token_budget include_reasoning use_beam_search top_k min_p repetition_penalty
length_penalty stop_token_ids include_stop_str_in_output ignore_eos min_tokens skip_special_tokens echo
truncate_prompt_tokens truncation_side allowed_token_ids bad_words documents structured_outputs request_id
session_id media_io_kwargs mm_processor_kwargs repetition_detection stream_interval watermarking config"""


@pytest.fixture(scope="module")
async def tiny(tmp_path_factory):
    with closing(EmbeddedEngine(tiny_model("llama", tmp_path_factory.mktemp("tiny")))) as engine:
        async with serve(engine) as server, HttpClient(server.url) as client:
            yield client


async def refusal(client, route, fields):
    with pytest.raises(RequestError) as raised:
        await client.call(route, ROUTES[route] | fields)
    assert raised.value.status == 400
    return raised.value


async def test_a_misplaced_option_is_shown_its_right_form(fake):
    chat, forms = (
        "chat/completions",
        {name: f'{{"{name}": ...}}}}' for name in ConfidenceOptions.model_fields},
    )
    forms |= dict.fromkeys(["abstainBelow", "abstain_bellow", "confidence.abstain-below"], '{"abstain_below"')
    forms |= dict.fromkeys(["Confidence", "confidance", "confidence_options"], '{"confidence": {...}}')
    forms |= {"extra_body": "top level", "max_samples": "/v1/tts/", "tau": "/sca", "tts": "/v1/tts/"}
    async with scripted_api(fake) as client:
        for name, form in forms.items():
            error = await refusal(client, chat, {name: 1})
            assert (error.param, form in str(error)) == (name, True)
        for route in ROUTES:
            for fields in ({"abstain_below": 0.5}, {"Max_Samples": 2}, {"confidence": {"max_samples": 2}}):
                assert "...}" in str(await refusal(client, route, fields))
        await refusal(client, "tts/self-consistency", {"threshold": 0.5})
        assert fake.chats == []
        await client.call(chat, ASK | {"extra_body": {}})


def test_no_field_of_openai_or_vllm_is_taken_for_ours():
    require_placed(dict.fromkeys([*CompletionCreateParamsBase.__annotations__, *VLLM_FIELDS.split()], 1), ())


async def test_a_field_that_we_read_has_its_type_checked_on_every_route(fake):
    wrong = dict.fromkeys(["chat_template_kwargs", "response_format", "tools", "documents", "priority"], "-1")
    wrong |= dict.fromkeys(["reasoning_effort", "chat_template", "continue_final_message", "cache_salt"], 1)
    async with scripted_api(fake) as client:
        for route in ROUTES:
            for name, value in wrong.items():
                assert (await refusal(client, route, {name: value})).param == name
        for message in ({"content": [{"type": "text", "text": 1}]}, {"content": 1}, {"tool_calls": 1}):
            await refusal(client, "confidence/score", {"messages": [{"role": "assistant"} | message]})


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ({"top_p": 0}, {"top_p": 1, "temperature": 0}),
        ({"continue_final_message": True}, {"add_generation_prompt": False}),
        ({"priority": -5}, {"priority": 0}),
        ({"priority": 5}, {"priority": 5}),
    ],
)
async def test_what_vllm_gets_in_a_fields_place(fake, given, sent):
    async with scripted_api(fake) as client:
        for scored in (True, False):
            await client.call("chat/completions", ASK | given | {"confidence": scored})
            assert sent.items() <= fake.chats[-1].items()


async def test_the_embedded_engine_takes_ordinary_fields(tiny):
    async def ids(**fields):
        reply = await tiny.call("chat/completions", ASK | {"return_token_ids": True} | fields)
        return reply["prompt_token_ids"], reply["choices"][0]["token_ids"]

    greedy = await ids(temperature=0)
    assert await ids(top_p=0, store=True, metadata={"a": "b"}, reasoning_effort="none") == greedy
    begun = [*user("Hi"), {"role": "assistant", "content": "Well"}]
    prompt, _ = await ids(messages=begun, continue_final_message=True)
    assert prompt[:-1] == greedy[0]


@pytest.mark.parametrize(
    "schema",
    [
        {
            "anyOf": [
                {"type": "object", "properties": {f"{n}": {}}, "required": [f"{n}"]} for n in range(3000)
            ]
        },
        {"type": "string", "description": "x" * 2**21},
    ],
    ids=["to follow", "to compile"],
)
async def test_a_schema_too_large_for_the_embedded_engine(tiny, schema):
    response_format = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}
    error = await refusal(tiny, "chat/completions", {"response_format": response_format, "max_tokens": 8})
    assert (error.param, "too large" in str(error)) == ("response_format", True)
