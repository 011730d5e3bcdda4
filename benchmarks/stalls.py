"""How long one large request holds the event loop, and how much memory it takes.

    python benchmarks/stalls.py [--model FOLDER] [SHAPE ...]

Each shape goes to each route of a gateway in a process of its own, whose address space is capped. A stall is
the CPU time of the loop's thread between two of its turns, so other work on the machine does not count.
The engine is the tests' scripted vLLM, which accepts any prompt, or with --model the embedded one.
It needs Linux.
"""

import argparse
import asyncio
import ctypes
import gc
import io
import json
import logging
import multiprocessing
import re
import resource
import sys
import time
from pathlib import Path

import aiohttp
import uvloop
from aiohttp import web

from credence.engines.http_client import HttpClient
from credence.engines.selection import open_embedded
from credence.engines.vllm.engine import VllmEngine
from credence.server.admission import MAX_BODY_BYTES, MAX_COPIED_BYTES
from credence.server.json_size import MAX_VALUES

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from fake_vllm import running_fake
from support import serve, user

MOST_SECONDS, MOST_TIMES = 0.2, 20
# What a request may take whatever its size, and each of its sequences.
FIXED_BYTES, BYTES_A_SEQUENCE = 8 * 2**20, 2**18
CAP_BYTES = 2**30
TEXT, MANY = MAX_BODY_BYTES - 2**10, MAX_VALUES * 4 // 5
ANSWER = {"role": "assistant", "content": "It is 7.\n\n" * 20}


def keys(count, value=1):
    return {str(number): value for number in range(count)}


def schema(properties):
    return {"type": "object", "properties": properties}


def json_format(properties):
    return {"type": "json_schema", "json_schema": {"name": "a", "schema": schema(properties)}}


def tools(properties):
    return [{"type": "function", "function": {"name": "a", "parameters": schema(properties)}}]


SHAPES = {
    "small": lambda: {},
    "too many parts": lambda: {"messages": user([1] * 1_000_000)},
    "bad parts": lambda: {"messages": user([1] * MANY)},
    "good parts": lambda: {"messages": user([{"type": "text", "text": "ab"}] * (MANY // 5))},
    "bad messages": lambda: {"messages": [1] * 10_000},
    "messages": lambda: {"messages": user("ab") * 9_999},
    "long messages": lambda: {"messages": user("word " * 660) * 9_999},
    "message keys": lambda: {"messages": [user("Hi")[0] | keys(MANY // 2)]},
    "bad logit_bias": lambda: {"logit_bias": keys(MANY // 2, "x")},
    "logit_bias": lambda: {"logit_bias": keys(49_000)},
    "short logit_bias": lambda: {"logit_bias": keys(512)},
    "unknown keys": lambda: keys(MANY // 2),
    "unknown options": lambda: {"confidence": keys(MANY // 2)},
    "unknown list": lambda: {"vendor": [1.5] * MANY},
    "unknown text": lambda: {"vendor": "x" * TEXT},
    "short strings": lambda: {"metadata": {"a": [f"{number:x}" for number in range(MANY)]}},
    "tiny containers": lambda: {"metadata": {"a": [[[{}]]] * (MANY // 4)}},
    "padded containers": lambda: {"metadata": {"a": [{"a": {"b": {}}}] * (MANY // 6)}, "user": "x" * 2**20},
    "huge numbers": lambda: {"metadata": {"a": [10**4000] * 780}},
    "template arguments": lambda: {"chat_template_kwargs": keys(MANY // 2)},
    "tools": lambda: {"tools": tools(keys(MANY // 5, {"type": "string"}))},
    "long tools": lambda: {"tools": tools({"a": {"description": "x" * TEXT}})},
    "schema": lambda: {"response_format": json_format(keys(MANY // 5, {"type": "string"}))},
    "dense schema": lambda: {"response_format": json_format({"a": {"enum": [1] * 120_000}})},
    "options": lambda: {"messages": user("A. x\n" * 330_000)},
    "text": lambda: {"messages": user("word " * (TEXT // 5))},
    "wide text": lambda: {"messages": user("word " * (TEXT // 5) + "🙂")},
    "escapes": lambda: {"messages": user('word word "word\n' * 1_550_000)},
}


def requests_of(fields):
    """Each route's request, with the most sequences that its size allows."""
    chat = {"messages": user("How many?"), "max_tokens": 2} | fields
    most = min(MAX_COPIED_BYTES // (len(encoded(chat)) + 200), 256)
    n, samples = min(most, 128), min(most, 64)
    yield "chat/completions", chat, 1
    yield "chat/completions", chat | {"n": n, "stream": True}, n
    yield "chat/completions", chat | {"n": n, "confidence": {"stop_below": 0.1}} | fields, n
    yield "tts/self-consistency", chat | {"n": most // samples, "max_samples": samples}, most
    yield "tts/early-stop", chat | {"n": n, "max_samples": 1, "stream": True}, n
    yield "confidence/sca", chat | {"max_samples": samples}, samples
    yield "confidence/score", chat | {"messages": [*chat["messages"], ANSWER]}, 1
    yield "confidence/compare", {"a": chat.pop("messages"), "b": user("Why?")} | chat, 2


def encoded(request):
    return json.dumps(request, separators=(",", ":"), ensure_ascii=False).encode()


def memory(name):
    return int(re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def reset_peak():
    """The memory in use, once all that is free has been given back."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return memory("VmRSS")


async def gateway(pipe, engine_url, adapter, model):
    """Serves, and answers each message on `pipe` with the longest stall and the peak since the last."""
    logging.disable()
    async with HttpClient(engine_url) as client:
        engine = open_embedded(model).thing if model else VllmEngine(client)
        async with serve(engine, [] if model else [adapter]) as server:
            if not model:  # torch reserves far more than it uses
                resource.setrlimit(resource.RLIMIT_AS, (memory("VmSize") + CAP_BYTES,) * 2)
            pipe.send(server.url)
            asked = asyncio.Event()
            asyncio.get_running_loop().add_reader(pipe.fileno(), asked.set)
            while True:
                before, longest = reset_peak(), 0
                pipe.send(None)
                while not asked.is_set():
                    start = time.thread_time()
                    await asyncio.sleep(0.001)
                    longest = max(longest, time.thread_time() - start)
                pipe.recv()
                asked.clear()
                pipe.send((longest, memory("VmHWM") - before))


def run_gateway(*arguments):
    uvloop.run(gateway(*arguments))


async def short_prompt(request):
    """The scripted engine's stand-in for a body, so that it spends no time on a huge one."""
    data = b"".join([part[:200] + part[-400:] async for part in request.content.iter_any()])
    found = re.search(rb'"n":(\d+)', data)
    return {"messages": user("How many?"), "stream": b'"stream":true' in data, "n": found and int(found[1])}


async def main(options):
    parse, failed = web.Request.json, False
    web.Request.json = lambda r: short_prompt(r) if r.content_length > 2**15 else parse(r)
    async with running_fake() as fake, aiohttp.ClientSession() as http:
        fake.text, fake.tokens_a_chunk = "[7]", 100  # JSON, which a vote compares without loading a model
        pipe, other_end = multiprocessing.Pipe()
        arguments = other_end, fake.url, await fake.scripted_adapter(), options.model
        multiprocessing.get_context("spawn").Process(target=run_gateway, args=arguments, daemon=True).start()
        url = await asyncio.to_thread(pipe.recv)
        print(f"{'shape':20}{'MB':>6}{'stall, s':>10}{'peak, MB':>10}{'of allowed':>12}  statuses")
        for name in ["small", *(options.shapes or SHAPES)]:  # the first warms up
            rows = []
            for route, request, sequences in requests_of(SHAPES[name]()):
                data = encoded(request)
                await asyncio.to_thread(pipe.recv)
                async with http.post(f"{url}/{route}", data=io.BytesIO(data)) as response:
                    await response.read()
                pipe.send(None)
                stall, peak = await asyncio.to_thread(pipe.recv)
                allowed = MOST_TIMES * len(data) + FIXED_BYTES + sequences * BYTES_A_SEQUENCE
                rows.append((stall, peak, peak / allowed, response.status))
                if options.verbose:
                    print(f"  {route} x{sequences}: {stall:.3f} s, {peak / 1e6:.0f} MB, {response.status}")
            stall, peak, share, status = map(max, zip(*rows, strict=True))
            statuses = " ".join(str(row[-1]) for row in rows)
            print(f"{name:20}{len(data) / 1e6:6.1f}{stall:10.3f}{peak / 1e6:10.0f}{share:12.0%}  {statuses}")
            failed |= name != "small" and (stall > MOST_SECONDS or share > 1 or status >= 500)
    return failed


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("shapes", nargs="*")
    parser.add_argument("--model")
    parser.add_argument("--verbose", action="store_true")
    sys.exit(uvloop.run(main(parser.parse_args())))
