"""The embedded engine's cache, batching and sampling, against transformers' own forward pass."""

import asyncio
import queue
import random
from collections import Counter
from contextlib import closing

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from credence.engines.embedded import attention
from credence.engines.embedded.choice import Choice
from credence.engines.embedded.engine import EmbeddedEngine
from credence.engines.embedded.network import Network
from credence.engines.embedded.options import Options
from credence.engines.embedded.sampler import Sampler
from credence.engines.embedded.scheduler import Job, Scheduler
from credence.engines.embedded.token_tree import TokenTree
from credence.engines.logit_shape import LogitShape
from credence.errors import CredenceError, EngineError, RequestError
from credence.scoring.generation import SCORING_FIELDS, generations_in
from support import MODEL, user

ASK = {"model": MODEL, "messages": user("What is the capital of France?"), "temperature": 0, "max_tokens": 20}


def tiny_model(folder, family, **extra):
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=64,
        hidden_size=32,
        intermediate_size=48,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=8,
        initializer_range=0.3,
        bos_token_id=1,
        eos_token_id=2,
        pad_token_id=0,
        **extra,
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    model.save_pretrained(folder)
    return model


@pytest.fixture
def forward_passes(monkeypatch):
    """The spans of each forward pass from now on."""
    passes, forward = [], Network.forward
    monkeypatch.setattr(Network, "forward", lambda self, spans: (passes.append(spans), forward(self, spans)))
    return passes


@pytest.mark.parametrize(
    ("capacity", "padded"),
    [(45, False), (1000, False), (1000, True)],
    ids=["preempted", "roomy", "as on a GPU"],
)
@pytest.mark.parametrize(
    ("family", "extra"), [("llama", {}), ("qwen3", {}), ("mistral", {"sliding_window": 5})]
)
def test_batched_decoding_on_shared_prefixes_equals_the_plain_forward_pass(
    tmp_path, monkeypatch, family, extra, capacity, padded
):
    monkeypatch.setattr(
        attention, "_layouts", lambda spans, _, usual=attention._layouts: usual(spans, padded)
    )
    reference = tiny_model(tmp_path, family, **extra)
    rng = random.Random(0)
    stem = rng.choices(range(64), k=20)
    texts = [stem[: rng.randint(0, 20)] + rng.choices(range(64), k=20) for _ in range(10)] + [stem] * 2
    results = queue.Queue()

    def job(text):
        seen = []

        def advance(logits, path):
            seen.append(logits)
            if len(seen) <= 8:
                return text[len(seen) - 9]
            return results.put((text, torch.stack(seen)))

        return Job(text[:-8], None, advance, results.put)

    scheduler = Scheduler(Network(str(tmp_path), capacity))
    scheduler.submit([job(text) for text in texts])
    for _ in texts:
        text, logits = results.get(timeout=60)
        torch.testing.assert_close(logits, reference(torch.tensor([text])).logits[0, -9:], atol=1e-3, rtol=0)
    scheduler.stop()


def test_a_model_whose_logits_we_would_get_wrong_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(LogitShape, "of", lambda _: LogitShape())  # as if its scaling were unknown
    tiny_model(tmp_path, "granite", logits_scaling=4.0)
    with pytest.raises(CredenceError, match="cannot reproduce"):
        Network(str(tmp_path), 100)


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=5), max_size=30))
def test_a_cached_slot_always_holds_the_prefix_that_finds_it(texts):
    tree, contents, held = TokenTree(capacity=10), {}, []
    for text in texts:
        path = []
        for end, token in enumerate(text, start=1):
            node, is_new = tree.acquire(path[-1] if path else None, token)
            if is_new:
                contents[node.slot] = text[:end]
            path.append(node)
        for nodes, tokens in [(path, text), *held]:
            assert [contents[node.slot] for node in nodes] == [tokens[: i + 1] for i in range(len(tokens))]
        if held:
            tree.release(held[0][0])
        held = [(path, text)]


async def test_a_read_of_a_finished_answer_computes_nothing_unless_its_salt_differs(embedded, forward_passes):
    [answer] = generations_in(await embedded.complete(ASK | SCORING_FIELDS))
    token_ids = answer.prompt_ids + answer.token_ids
    forward_passes.clear()
    await embedded.read(MODEL, token_ids, [1, 2])
    assert forward_passes == []
    await embedded.read(MODEL, token_ids, [1, 2], "another tenant")
    assert [span.tokens for [span] in forward_passes] == [token_ids]


async def test_concurrent_requests_share_forward_passes(embedded, forward_passes):
    requests = [ASK | {"messages": user(f"Describe the year 19{n}0."), "max_tokens": 8} for n in range(6)]
    await asyncio.gather(*map(embedded.complete, requests))
    assert max(map(len, forward_passes)) == 6


async def test_a_failed_forward_pass_spoils_no_later_request(embedded, monkeypatch):
    request = ASK | {"cache_salt": "failure"}
    with monkeypatch.context() as patch:
        patch.setattr(Network, "forward", lambda self, spans: 1 / 0)
        with pytest.raises(EngineError):
            await embedded.complete(request)
    assert "Paris" in (await embedded.complete(request)).deltas[0].content


async def test_an_answer_ends_where_the_context_does():
    with closing(EmbeddedEngine(MODEL, cache_tokens=48)) as engine:
        reply = await engine.complete(ASK | {"max_tokens": None, "logit_bias": {"2": -100}})
    assert (reply.deltas[0].finish_reason, sum(reply.usage.values())) == ("length", 48)


async def test_top_logprobs_begin_with_the_greedy_token(embedded):
    reply = await embedded.complete(ASK | {"logprobs": True, "top_logprobs": 3, "max_tokens": 3})
    for entry in reply.deltas[0].logprob_entries:
        first, second, third = entry["top_logprobs"]
        assert (first["token"], first["logprob"]) == (entry["token"], entry["logprob"])
        assert first["logprob"] > second["logprob"] > third["logprob"]


def test_a_character_that_spans_tokens_arrives_whole():
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL).backend_tokenizer
    tokens = tokenizer.encode("犬🦊!").ids
    choice = Choice(0, Options(model="", messages=[], temperature=0), [], 99, tokenizer, frozenset(), None)
    logits = torch.nn.functional.one_hot(torch.tensor(tokens)).float()
    pieces = [choice.step(row).content for row in logits]
    assert len(pieces) > 3
    assert [piece for piece in pieces if piece] == ["犬", "🦊", "!"]


@pytest.mark.parametrize(
    ("change", "param"),
    [
        ({"functions": [{"name": "f"}]}, "functions"),
        ({"response_format": {"type": "regex"}}, "response_format"),
        (
            {"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": 7}}}},
            "response_format",
        ),
        ({"messages": user([{"type": "image_url"}])}, "messages.0.content"),
        ({"logit_bias": {"99999999": 1}}, "logit_bias"),
        ({"chat_template_kwargs": {"chat_template": "x"}}, "chat_template_kwargs"),
        ({"messages": user("x" * 10**6)}, "messages"),
    ],
)
async def test_what_it_cannot_honour_is_refused_by_name(embedded, change, param):
    with pytest.raises(RequestError) as refusal:
        await embedded.complete(ASK | change)
    assert refusal.value.param == param


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0.6, 0.3, 0.1]),
        ({"temperature": 0.5}, [36 / 46, 9 / 46, 1 / 46]),
        ({"top_k": 2}, [2 / 3, 1 / 3, 0]),
        ({"top_p": 0.8}, [2 / 3, 1 / 3, 0]),
        ({"min_p": 0.6}, [1, 0, 0]),
        ({"logit_bias": {0: -100}}, [0, 0.75, 0.25]),
        ({"temperature": 0, "frequency_penalty": 1}, [1 / 3] * 3),
    ],
)
def test_tokens_are_drawn_as_often_as_the_options_say(options, expected):
    sampler = Sampler(Options(model="", messages=[], seed=0, **options), 0, [])
    logits = torch.tensor([0.6, 0.3, 0.1]).log()
    counts = Counter(sampler.choose(logits) for _ in range(2000))
    assert [counts[token] / 2000 for token in range(3)] == pytest.approx(expected, abs=0.03)
