"""The check's requests, and their answers."""

import base64
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from credence_tap.check.server import CheckError, Client
from credence_tap.projection import FLOAT32, projection_name

Rows = NDArray[np.float32]

PROMPTS = (
    "The capital of Australia is",
    "Question: Why is the sky blue?\nAnswer:",
    "def fibonacci(n):\n",
    "17 + 25 = 42\n38 + 19 =",
    "Die längste Brücke der Welt ist",
    "Once upon a time, in a village at the foot of a mountain, there lived",
)
ANSWER_TOKENS = 24
PROJECTION_OUTPUTS = 32


@dataclass(frozen=True)
class Answer:
    prompt_ids: list[int]
    token_ids: list[int]
    text: str
    logprobs: list[float]  # vLLM's own.
    carried: list[float | None]  # The tap's.
    rows: Rows  # One for each position from the first asked for; empty without the tap.


def ask(client: Client, model: str, tap: Mapping[str, object] | None = None, width: int = 1) -> list[Answer]:
    """Answers to `PROMPTS`, greedy and sampled in turn. One at a time, since rounding varies by batch."""
    answers = []
    for i, prompt in enumerate(PROMPTS):
        body = {"model": model, "prompt": prompt, "max_tokens": ANSWER_TOKENS, "vllm_xargs": tap}
        sampling = {"temperature": 0.8, "seed": i} if i % 2 else {"temperature": 0}
        # A salt of its own keeps each request from the prefix cache, which changes rounding too.
        extras = {"logprobs": 0, "return_token_ids": True, "cache_salt": str(time.monotonic_ns())}
        answers.append(_parse(client.json("/v1/completions", body | sampling | extras), width))
    return answers


def _parse(reply: Any, width: int) -> Answer:
    choice, pieces = reply["choices"][0], reply.get("tap", [])
    for piece in pieces:
        if "error" in piece:
            raise CheckError(f"The tap failed: {piece['error']}")
    data = b"".join(base64.b64decode(piece["rows"]) for piece in pieces)
    return Answer(
        prompt_ids=choice["prompt_token_ids"],
        token_ids=choice["token_ids"],
        text=choice["text"],
        logprobs=choice["logprobs"]["token_logprobs"],
        carried=[value for piece in pieces for value in piece.get("logprobs", [])],
        rows=np.frombuffer(data, FLOAT32).reshape(-1, width),
    )


def upload_projection(client: Client, layer: int, width: int) -> tuple[str, Rows, Rows]:
    """The name, weight and bias of a random projection that the server now holds."""
    random = np.random.default_rng(0)
    weight = (random.normal(size=(PROJECTION_OUTPUTS, width)) / width**0.5).astype(FLOAT32)
    bias = (random.normal(size=PROJECTION_OUTPUTS) / 10).astype(FLOAT32)
    name = projection_name(layer, weight.tobytes(), bias.tobytes())
    fields = {
        "weight": base64.b64encode(weight.tobytes()).decode(),
        "bias": base64.b64encode(bias.tobytes()).decode(),
    }
    client.fetch("/v1/tap/projections", {"name": name, "layer": layer, **fields})
    return name, weight, bias


def time_streams(
    client: Client, model: str, tap: Mapping[str, object] | None, streams: int, tokens: int
) -> float:
    """The seconds that `streams` streams of exactly `tokens` tokens take, all at once."""

    def stream(i: int) -> None:
        body = {"model": model, "prompt": PROMPTS[i % len(PROMPTS)], "max_tokens": tokens, "vllm_xargs": tap}
        events = client.fetch(
            "/v1/completions", body | {"temperature": 0, "ignore_eos": True, "stream": True}
        )
        # Inside a JSON string a quote is escaped, so generated text cannot match.
        if b'"error":' in events or (tap and b'"rows":' not in events):
            raise CheckError("A stream failed, or lost its rows, under load.")

    start = time.perf_counter()
    with ThreadPoolExecutor(streams) as pool:
        list(pool.map(stream, range(streams)))
    return time.perf_counter() - start
