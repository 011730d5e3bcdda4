"""The time of each route and command on a small and a large input, with a replay engine.

Usage: python benchmarks/scaling.py

A route's figure is the gateway's own CPU time. In the replay a token is one character.
"""

import asyncio
import json
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import openpyxl
import pyarrow.csv
import pyarrow.parquet
from harness import ROUNDS, SERVE, replay, server

from credence.data.files.loading import load_questions

CHAT = "chat/completions"


def chat(tokens=40, answer=None):
    passage = " ".join(f"Item {number} is red." for number in range(tokens))[: tokens - 10]
    return [
        {"role": "user", "content": f"{passage}\nHow many?"},
        *[{"role": "assistant", "content": answer}] * bool(answer),
    ]


def paragraphs(count, tokens=40):
    return ("7" * (tokens - 2) + "\n\n") * count


def fields(count):
    options = {"response_format": {"type": "json_object"}, "confidence": {"fields": True}}
    return CHAT, options, json.dumps({f"key{number}": number for number in range(count)})


# What is varied, its two sizes, and for a size the route, the request and the engine's answer.
CASES = {
    "chat, prompt tokens": ((800, 8000), lambda n: (CHAT, {"messages": chat(n)}, paragraphs(1))),
    "chat, answer tokens": ((400, 4000), lambda n: (CHAT, {}, paragraphs(1, n))),
    "streamed chat, answer tokens": ((400, 4000), lambda n: (CHAT, {"stream": True}, paragraphs(1, n))),
    "streamed chat, paragraphs": ((10, 100), lambda n: (CHAT, {"stream": True}, paragraphs(n))),
    "look-ahead, paragraphs": ((2, 20), lambda n: (CHAT, {"confidence": {"lookahead": {}}}, paragraphs(n))),
    "JSON fields": ((10, 100), fields),
    "vote, samples": ((8, 64), lambda n: ("tts/self-consistency", {"max_samples": n}, paragraphs(1))),
    "streamed vote, samples": (
        (8, 64),
        lambda n: ("tts/self-consistency", {"max_samples": n, "stream": True}, paragraphs(1)),
    ),
    "early stop, samples": (
        (8, 64),
        lambda n: ("tts/early-stop", {"max_samples": n, "threshold": 1}, paragraphs(1)),
    ),
    "SCA, samples": ((8, 64), lambda n: ("confidence/sca", {"max_samples": n}, paragraphs(1))),
    "question's score, tokens": ((800, 8000), lambda n: ("confidence/score", {"messages": chat(n)}, "")),
    "supplied answer, paragraphs": (
        (10, 100),
        lambda n: ("confidence/score", {"messages": chat(40, paragraphs(n))}, ""),
    ),
    "compare, tokens": ((800, 8000), lambda n: ("confidence/compare", {"a": chat(n), "b": chat(n + 1)}, "")),
}


async def cpu_milliseconds(client, process, route, request):
    """Repeated until the clock's ticks of 10 ms do not matter."""
    before, count = sum(process.cpu_times()[:2]), 0
    while (spent := sum(process.cpu_times()[:2]) - before) < 0.25:
        count += 1
        if request.get("stream"):
            async for _ in client.stream(route, request):
                pass
        else:
            await client.call(route, request)
    return 1000 * spent / count


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def files(folder, rows):
    records = [{"question": f"Who lives at number {n}?", "answer": f"Person {n}"} for n in range(rows)]
    (folder / "q.jsonl").write_text("\n".join(map(json.dumps, records)))
    pyarrow.csv.write_csv(pyarrow.Table.from_pylist(records), folder / "q.csv")
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), folder / "q.parquet")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in [records[0].keys(), *map(dict.values, records)]:
        sheet.append(list(row))
    book.save(folder / "q.xlsx")
    return sorted(folder.glob("q.*"))


async def main():
    helping = [
        seconds(lambda: subprocess.run([SERVE[0], "--help"], capture_output=True, check=True))
        for _ in range(9)
    ]
    print(f"credence --help: {median(helping):.2f} s")
    async with replay() as (fake, options):
        fake.context_length, starts, asks = 16384, [], []
        for _ in range(ROUNDS):
            start = time.perf_counter()
            async with server(*SERVE, *options) as (client, _):
                starts.append(time.perf_counter() - start)
                asking = [SERVE[0], "ask", "Where?", "--url", str(client.base_url)]
                asks.append(
                    await asyncio.to_thread(
                        seconds, lambda a=asking: subprocess.run(a, capture_output=True, check=True)
                    )
                )
        print(f"Gateway ready: {median(starts):.2f} s; credence ask: {median(asks):.2f} s")
        async with server(*SERVE, *options) as (client, process):
            for name, (sizes, case) in CASES.items():
                found = []
                for route, request, fake.text in map(case, sizes):
                    body = request if "a" in request else {"messages": chat()} | request
                    found.append(
                        median([await cpu_milliseconds(client, process, route, body) for _ in range(ROUNDS)])
                    )
                print(
                    f"| {name} | {sizes[0]:,} and {sizes[1]:,} | {found[0]:.1f} | {found[1]:.1f} |",
                    flush=True,
                )
    with tempfile.TemporaryDirectory() as folder:
        for rows in (10_000, 100_000):
            for path in files(Path(folder), rows):
                print(f"{rows:,} rows of {path.suffix}: {seconds(lambda p=path: load_questions(p)):.1f} s")


if __name__ == "__main__":
    asyncio.run(main())
