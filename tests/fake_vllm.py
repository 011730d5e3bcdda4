"""A scripted stand-in for vLLM's HTTP API, for the faults that a real one will not show on demand.

A token is one character. With `taps`, it has the plugin, and a state is the logit of `belief` and a 1.
 Run as a program, it takes vLLM's --host and --port, and echoes each question.
"""

import argparse
import asyncio
import base64
import json
import math
import random
from collections import deque
from contextlib import asynccontextmanager

import numpy as np
from aiohttp import web

from credence.adapter.calibration import SegmentFit
from credence.adapter.canaries import record_canaries, tapped_canaries, tokenizer_hash
from credence.adapter.claims import LongFit
from credence.adapter.feature_names import READ_FEATURES, TAP_FEATURES
from credence.adapter.format import TapFit, load_adapter
from credence.adapter.readout import Calibrator, Expert, Logistic, Readout
from credence.adapter.scope import Scope
from credence.adapter.tap_head import Matrix, TapHead
from credence.engines.http_client import HttpClient
from credence.engines.vllm.engine import VllmEngine
from credence.settings import STRATEGIES
from credence.shipped import ADAPTERS

NAME = "fake"
LORA = "credence-lora-0"
END_OF_TURN = 2
HEAD = {"id": "1", "object": "chat.completion.chunk", "created": 0, "model": NAME}
SCRIPTED_ROWS = [7, 8]
LAYER = 20
PROVEN = {"brier_skill": 0.2, "auroc_interval": [0.7, 0.8]}


class FakeVllm:
    def __init__(self):
        self.name = NAME
        self.is_vllm = True  # or it lists its model as OpenAI does
        self.text = "It is Paris."
        self.texts = {}  # by seed, in place of `text`; None makes that request fail
        self.continuation = "Then Rome.\n\nAnd so on, at length."
        self.belief = lambda text: 0.5  # what the scripted adapter makes of a prompt and its answer
        self.pause = 0
        self.spelling = "a"
        self.echoes = False  # the answer is the last message
        self.spoil_chunk = lambda chunk: chunk
        self.chats_may_finish = asyncio.Event()
        self.chats_may_finish.set()
        self.ranks = []  # of each chat and read
        self.tokens_sent = 0
        self.open_streams = 0
        self.continuations = []
        self.reasoning = ""
        self.gap = ""  # tokens between the thoughts and the answer, in a whole reply
        self.has_thought_tags = False
        self.closing = ""  # of every prompt
        self.turn_header = ""  # before the text of an assistant's turn
        self.tokens_a_chunk = 1
        self.token_logprob = -0.25
        self.finish_reason = "stop"
        self.last_event = b"data: [DONE]\n\n"
        self.weights = 0
        self.token_offset = 0
        self.context_length = 2048
        self.up = True
        self.drop_next_chat = False
        self.spoil_read = lambda found: found
        self.reads_may_finish = asyncio.Event()
        self.reads_may_finish.set()
        self.processed_logprobs = False
        self.garbles_top_logprobs = False
        self.lora_enabled = False
        self.lora_leaks = False  # into other reads, once it has been in a batch
        self.model_in_batch = NAME
        self.taps = False
        self.tap_state = {"protocol": 1, "active": True, "layers": [LAYER], "width": 2}
        self.projections = {f"raw:{LAYER}": None}
        self.spoil_state = lambda state: state
        self.opening = ""  # of every prompt, as a chat template writes it
        self.chats = []
        self.reads = []
        self.open_reads = 0
        self.keys = set()
        self.refusal = lambda path: None  # a status to turn a request away with
        self.app = web.Application(middlewares=[self.refuse], client_max_size=2**26)
        self.app.on_response_prepare.append(self.note_key)
        self.app.router.add_get("/v1/models", self.models)
        self.app.router.add_get("/v1/tap", self.tap)
        self.app.router.add_post("/v1/tap/projections", self.upload)
        self.app.router.add_get("/metrics", self.metrics)
        self.app.router.add_post("/detokenize", self.detokenize)
        self.app.router.add_post("/tokenize", self.tokenize)
        self.app.router.add_post("/v1/completions", self.completions)
        self.app.router.add_post("/v1/chat/completions", self.chat)

    @web.middleware
    async def refuse(self, request, handler):
        status = self.refusal(request.path)
        return web.Response(status=status) if status else await handler(request)

    async def note_key(self, request, response):
        self.keys.add(request.headers.get("Authorization"))

    def encode(self, text):
        return [ord(character) + self.token_offset for character in text]

    def prompt(self, messages):
        turns = (self.turn_header * (m.get("role") == "assistant") + str(m["content"]) for m in messages)
        return self.encode(self.opening + "".join(turns) + self.closing)

    async def adapter(self, name="smollm2-135m"):
        """A shipped read-out, with this engine's canaries."""
        shipped = load_adapter(ADAPTERS / name)
        for readout in shipped.readouts.values():
            for test in readout.scope_tests.values():
                test.bias = -1e6  # these reads are noise, and like no request
        canaries = await record_canaries(self.engine, NAME, shipped.readouts["answer"].rows)
        identity = {"base_model": self.name, "tokenizer_hash": await tokenizer_hash(self.engine, NAME)}
        self.reads.clear()
        return shipped.model_copy(update=identity | {"canaries": canaries, "tap": None, "stamp": None})

    async def replayed_adapter(self):
        """The shipped test adapter with tap heads of a fit's size, whose rows this engine then sends."""
        from credence.training.tap_training import TapSettings  # it imports torch

        adapter, self.taps, settings = await self.adapter(), True, TapSettings()
        slopes = [1.0] * (settings.members * settings.attention_pools)
        count = len(settings.pools) + 2 * len(slopes)
        rows = Matrix.of(np.full((count, 2), 1e-3), np.zeros(count))
        adapter.tap = await self.scripted_tap(
            adapter, rows=rows, pools=list(settings.pools), surprisal_slopes=slopes
        )
        row = np.full(len(adapter.tap.tap.bias), -1e-3, "<f4")
        self.rows = lambda name, texts: base64.b64encode(row.tobytes() * len(texts)).decode()
        for head in adapter.tap.heads.values():
            head.canary_rows = np.full_like(head.canary_rows, row[0]).tolist()
        return adapter

    async def scripted_adapter(self, **parts):
        """Each of its scores is `belief` of the text that was read."""
        readouts = {}
        for purpose, names in READ_FEATURES.items():
            count = len(names)
            expert = Expert(
                source="", bias=0, gate_bias=0, weights=[1] + [0] * count, gate_weights=[0] * (count + 1)
            )
            readouts[purpose] = Readout(
                rows=SCRIPTED_ROWS, features=names, calibrator=Calibrator(), experts=[expert]
            )
        segments = SegmentFit(
            calibrators=dict.fromkeys(STRATEGIES, Calibrator()),
            surprisal_threshold=0.1,
            real_alpha=0.25,
            branch_alpha=0.5,
        )
        canaries = await record_canaries(self.engine, NAME, SCRIPTED_ROWS)
        scope = Scope(max_temperature=1, max_prompt_tokens=10**6, max_answer_tokens=10**6)
        own = {
            "readouts": readouts,
            "segments": segments,
            "thought_end": self.encode("|"),
            "canaries": canaries,
            "scope": scope,
        }
        own["head_scopes"] = {"supplied": scope.model_copy(update={"max_answer_tokens": 100})}
        own["held_out"] = dict.fromkeys(["all", *READ_FEATURES, "votes", "sca"], PROVEN)
        adapter = (await self.adapter()).model_copy(update=own | parts)
        if self.taps:
            adapter.tap = await self.scripted_tap(adapter)
        return adapter

    async def claims_adapter(self, is_long=True):
        """With a head for sentences. A long answer's odds are 1 over its sentences' summed surprisal."""
        self.taps = True
        adapter = await self.scripted_adapter()
        adapter.fitting = adapter.fitting | {"supplied_prior": 0.25, "claim_prior": 0.5}
        adapter.held_out |= dict.fromkeys(["claim", "long", "long_prefix", "long_vote"], PROVEN)
        adapter.tap = await self.scripted_tap(adapter, long_test=1 if is_long else -1)
        whole = Logistic(weights=[-1, 0, 0, 0], bias=0)
        adapter.tap.long = LongFit(whole=whole, prefix=whole, vote=Logistic(weights=[1, 0], bias=0))
        return adapter

    async def scripted_tap(self, adapter, long_test=0, **shape):
        heads = {}
        for purpose in [*adapter.readouts, *["claim"] * bool(long_test)]:
            names = TAP_FEATURES[purpose]
            rows = Matrix.of(np.array([[1, 0]]), np.zeros(1))
            never = Matrix.of(np.array([[0, -1]]), np.zeros(1))
            head = {"pools": ["last"], "surprisal_slopes": [], "weights": [0] * len(names), "bias": 0}
            heads[purpose] = TapHead(scope_tests=never, features=names, **head | {"rows": rows} | shape)
        if long_test:
            heads["claim"].long_test = Matrix.of(np.array([[0, long_test]]), np.zeros(1))
        shared = {
            name: getattr(adapter, name) for name in ("held_out", "segments", "votes", "sca", "evidence")
        }
        fit = TapFit(layer=LAYER, heads=heads, **shared)
        found = await tapped_canaries(self.engine, NAME, fit.tap, adapter.canaries)
        for purpose, head in heads.items():
            head.canary_rows = found.reshape(len(adapter.canaries), -1)[:, fit.columns[purpose]].tolist()
        return fit

    async def tap(self, request):
        if not self.taps:
            raise web.HTTPNotFound
        return web.json_response(self.tap_state)

    async def upload(self, request):
        body = await request.json()
        if not self.tap_state["active"]:
            raise web.HTTPConflict
        weight, bias = (np.frombuffer(base64.b64decode(body[name]), "<f4") for name in ("weight", "bias"))
        self.projections[body["name"]] = weight.reshape(len(bias), 2), bias
        return web.json_response({})

    def tapper(self, body, prompt):
        """A function that adds the plugin's pieces to each of a reply's chunks in turn."""
        name, written = (body.get("vllm_xargs") or {}).get("credence_tap"), {}
        if not (self.taps and name):
            return lambda chunk: chunk
        if name not in self.projections or not self.tap_state["active"]:
            raise web.HTTPConflict

        def tapped(chunk):
            pieces = []
            for choice in chunk["choices"]:
                before, ids = written.get(choice["index"], prompt), choice["token_ids"]
                written[choice["index"]] = before + ids
                piece = {"index": choice["index"], "logprobs": [self.token_logprob] * len(ids)}
                piece["tokens"] = ["<end>" if token == END_OF_TURN else chr(token) for token in ids]
                pieces.append(piece | {"rows": self.rows(name, [before + ids[:i] for i in range(len(ids))])})
                if "logprobs" not in body:
                    choice["logprobs"] = None
            return chunk | {"tap": pieces}

        return tapped

    def rows(self, name, texts):
        beliefs = (self.belief("".join(map(chr, text))) for text in texts)
        states = [self.spoil_state([math.nan if p is None else math.log(p / (1 - p)), 1]) for p in beliefs]
        states = np.reshape(states, (-1, 2))
        rows = (
            np.hstack([states, states])
            if "raw" in name
            else states @ self.projections[name][0].T + self.projections[name][1]
        )
        return base64.b64encode(rows.astype("<f4").tobytes()).decode()

    async def models(self, request):
        if not self.up:
            raise web.HTTPBadGateway
        if not self.is_vllm:
            return web.json_response({"data": [{"id": self.name}]})
        card = {"id": self.name, "root": self.name, "parent": None, "max_model_len": self.context_length}
        return web.json_response({"data": [card, *[card | {"id": LORA, "parent": NAME}] * self.lora_enabled]})

    async def metrics(self, request):
        return web.Response(
            text="vllm:lora_requests_info" if self.lora_enabled else "vllm:num_requests_running"
        )

    async def detokenize(self, request):
        return web.json_response({"prompt": "".join(map(chr, (await request.json())["tokens"]))})

    async def tokenize(self, request):
        body = await request.json()
        tokens = self.encode(body["prompt"]) if "prompt" in body else self.prompt(body["messages"])
        is_tag = self.has_thought_tags and body.get("prompt") == "<think>"
        return web.json_response({"tokens": [1] if is_tag else tokens})

    async def completions(self, request):
        body = await request.json()
        if body.get("return_token_ids"):
            return await self.go_on(request, body)
        if "prompt_logprobs" in body or (self.taps and "vllm_xargs" in body):
            return self.replay(body)
        if body.get("stream"):
            self.model_in_batch = body["model"]
            return web.Response(body=b'data: {"choices": []}\n\ndata: [DONE]\n\n')
        if "logprob_token_ids" in body:
            self.reads.append(body)
            self.ranks.append((body["prompt"], request.headers.get("X-data-parallel-rank")))
            self.open_reads += 1
            try:
                await self.reads_may_finish.wait()
            finally:
                self.open_reads -= 1
            under_lora = body["model"] == LORA or (self.lora_leaks and self.model_in_batch == LORA)
            rng = random.Random(str([self.weights + under_lora, body["prompt"]]))
            logprobs = [rng.gauss(-15, 1) for _ in body["logprob_token_ids"]]
            if body["logprob_token_ids"] == SCRIPTED_ROWS:
                belief = self.belief("".join(map(chr, body["prompt"])))
                logprobs = [-20, None if belief is None else -20 + math.log(belief / (1 - belief))]
            names = (f"token_id:{row}" for row in body["logprob_token_ids"])
            found = self.spoil_read(dict(zip(names, logprobs, strict=True)))
        else:
            found = {"a": -1, "b": -9999} if self.garbles_top_logprobs else {"a": -1, "b": -2, "c": -3}
        logprobs = {"top_logprobs": [found], "token_logprobs": [0.0 if self.processed_logprobs else -1.0]}
        logprobs["tokens"] = [self.spelling]
        usage = {"prompt_tokens_details": {"cached_tokens": len(body["prompt"]) // 4 * 4}}
        usage |= {"prompt_tokens": len(body["prompt"]), "completion_tokens": 1}
        return web.json_response({"choices": [{"logprobs": logprobs}], "usage": usage})

    def replay(self, body):
        assert not (self.lora_enabled and "prompt_logprobs" in body), "this kills a real vLLM"
        prompt, asked = body["prompt"], body.get("vllm_xargs") or {}
        steps = [{token: {"logprob": self.token_logprob, "decoded_token": chr(token)}} for token in prompt]
        choice = {"index": 0, "prompt_logprobs": [None, *steps[1:]], "token_ids": [END_OF_TURN]}
        choice["logprobs"] = {"token_logprobs": [self.token_logprob]}
        reply = self.tapper(body, prompt)({"choices": [choice]})
        if "tap" in reply and "credence_tap_from" in asked:
            texts = [prompt[: end + 1] for end in range(asked["credence_tap_from"], len(prompt) - 1)]
            reply["tap"].insert(
                0, {"index": 0, "prompt": True, "rows": self.rows(asked["credence_tap"], texts)}
            )
        return web.json_response(reply)

    def piece(self, key, message, text, last, index=0):
        ends = last and self.finish_reason == "stop"
        tokens = [*text, "<end>"] if ends else list(text)
        entries = [
            {"token": t, "logprob": self.token_logprob, "bytes": [], "top_logprobs": []} for t in tokens
        ]
        return {
            "index": index,
            key: message,
            "logprobs": {"content": entries},
            "token_ids": self.encode(text) + [END_OF_TURN] * ends,
            "finish_reason": self.finish_reason if last else None,
        }

    async def chat(self, request):
        body = await request.json()
        if self.drop_next_chat:
            self.drop_next_chat = False
            request.transport.close()
            return web.Response()
        tapped, indices = self.tapper(body, self.prompt(body["messages"])), range(body.get("n") or 1)
        self.chats.append(body)
        self.ranks.append((self.prompt(body["messages"]), request.headers.get("X-data-parallel-rank")))
        ids = {"prompt_token_ids": self.prompt(body["messages"])}
        whole = self.texts.get(
            body.get("seed"), body["messages"][-1]["content"] if self.echoes else self.text
        )
        if whole is None:
            raise web.HTTPInternalServerError
        if not body.get("stream"):
            message = {"role": "assistant", "content": whole, "reasoning": self.reasoning or None}
            choices = [
                self.piece("message", dict(message), self.reasoning + self.gap + whole, True, i)
                for i in indices
            ]
            await self.chats_may_finish.wait()
            return web.json_response(
                self.spoil_chunk(tapped(HEAD | ids | {"object": "chat.completion", "choices": choices}))
            )
        opening = {"role": "assistant", "content": ""}
        chunks = [HEAD | ids | {"choices": [self.piece("delta", opening, "", False, i)]} for i in indices]
        for start in range(0, len(self.reasoning), self.tokens_a_chunk):
            text = self.reasoning[start : start + self.tokens_a_chunk]
            chunks += [
                HEAD | {"choices": [self.piece("delta", {"reasoning": text}, text, False, i)]}
                for i in indices
            ]
        for start in range(0, len(whole), self.tokens_a_chunk):
            text = whole[start : start + self.tokens_a_chunk]
            last = start + self.tokens_a_chunk >= len(whole)
            chunks += [
                HEAD | {"choices": [self.piece("delta", {"content": text}, text, last, i)]} for i in indices
            ]
        return await self.send(request, map(tapped, chunks))

    async def go_on(self, request, body):
        self.continuations.append(body)
        chunks = []
        for token in [*self.continuation, ""]:
            logprobs = {"tokens": [token], "token_logprobs": [self.token_logprob]}
            choice = {
                "index": 0,
                "text": token,
                "logprobs": logprobs,
                "finish_reason": None if token else "stop",
            }
            chunks.append(HEAD | {"choices": [choice | {"token_ids": self.encode(token) or [END_OF_TURN]}]})
        return await self.send(request, map(self.tapper(body, body["prompt"]), chunks))

    async def send(self, request, chunks):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        self.open_streams += 1
        try:
            await response.prepare(request)
            for chunk in chunks:
                await response.write(
                    f"data: {json.dumps(self.spoil_chunk(chunk), ensure_ascii=False)}\n\n".encode()
                )
                self.tokens_sent += len(chunk["choices"][0]["token_ids"])
                await self.chats_may_finish.wait()
                await asyncio.sleep(self.pause)  # streams take turns, as they do in a batch
            await response.write(self.last_event)
        except ConnectionError:
            pass  # the gateway has cancelled it
        finally:
            self.open_streams -= 1
        return response


def with_a_call(chunk):
    """For `spoil_chunk`: each choice ends by calling a function."""
    for choice in chunk["choices"]:
        if choice["finish_reason"]:
            call = {"index": 0, "id": "call_1", "function": {"name": "look", "arguments": '{"at": 1}'}}
            (choice.get("delta") or choice["message"])["tool_calls"] = [call]
    return chunk


@asynccontextmanager
async def running_fake(host="127.0.0.1", port=0):
    fake = FakeVllm()
    runner = web.AppRunner(fake.app, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, backlog=4096).start()
        fake.url = f"http://{host}:{runner.addresses[0][1]}/v1"
        async with HttpClient(fake.url) as client:
            fake.engine = VllmEngine(client)
            yield fake
    finally:
        await runner.cleanup()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--host")
    parser.add_argument("--port", type=int)
    parser.add_argument("--name", default=NAME)
    parser.add_argument("--weights", type=int, default=0)
    parser.add_argument("--pause", type=float, default=0)
    options, fake = parser.parse_args(), FakeVllm()
    fake.weights, fake.pause, fake.echoes = options.weights, options.pause, True
    fake.name = options.name
    fake.chats = fake.reads = fake.ranks = deque(maxlen=1)
    web.run_app(fake.app, host=options.host, port=options.port, backlog=2048, print=None)
