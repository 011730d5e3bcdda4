"""What the scores of sentences cost, through the HTTP API on the embedded engine.

Usage: python benchmarks/claims_cost.py DATA_DIR [ROUNDS]

A generated answer is timed with scoring off and with claims. Since noise hides the difference, the CPU time
of the server's event loop is given too. A supplied answer is timed beside a cross-encoder, which reads either
the whole passage for each sentence, in windows, or only the part that shares most words with it.
"""

import asyncio
import sys
import time
import uuid
from pathlib import Path

import numpy as np
import sentencex
from harness import SERVE, drive, server, spread

from credence.answers.entailment import ENTAILMENT
from credence.answers.support import premise_for
from credence.answers.wording import chat
from credence.data.files.loading import load_questions

CHARACTERS_A_TOKEN, WINDOW_CHARACTERS, SENTENCES, CLIENTS = 4.6, 900, 5, 4
SUBJECTS = ("Lisbon", "the Nile", "Marie Curie", "Iceland")


def loop_seconds(process):
    [own] = (thread for thread in process.threads() if thread.id == process.pid)
    return own.user_time + own.system_time


async def time_generated(client, process, rounds):
    asked = [
        {"messages": chat(None, f"Tell me about {name}."), "temperature": 0, "max_tokens": 100}
        for name in SUBJECTS
    ]
    for stream in (False, True):
        costs = {False: [], True: []}
        for number in range(2 * rounds):
            scored = number % 4 in (1, 2)
            options = {
                "confidence": scored and {"claims": True},
                "stream": stream,
                "cache_salt": uuid.uuid4().hex,
            }
            busy = loop_seconds(process)
            _, seconds = await drive(client, [request | options for request in asked], CLIENTS)
            costs[scored].append((seconds, loop_seconds(process) - busy))
        off, on = np.array(costs[False]), np.array(costs[True])
        added = (on[:, 1].sum() - off[:, 1].sum()) / off[:, 0].sum()
        print(f"stream {stream}: {spread(on[:, 0] / off[:, 0])} the time; the loop adds {added:.1%}")


async def timed(work):
    start = time.perf_counter()
    result = await work
    return time.perf_counter() - start, result


async def time_supplied(client, text, rounds):
    sentences = [part.strip() for part in sentencex.segment("en", text)][:SENTENCES]
    messages = chat(None, f"Summarise this:\n{text}", " ".join(sentences))
    windows = [text[start : start + WINDOW_CHARACTERS] for start in range(0, len(text), WINDOW_CHARACTERS)]

    async def inferred(pairs):
        return await asyncio.gather(*(ENTAILMENT.infer(*pair) for pair in pairs))

    times = []
    for _ in range(rounds):
        request = {"messages": messages, "confidence": {"claims": True}, "cache_salt": uuid.uuid4().hex}
        own, reply = await timed(client.call("confidence/score", request))
        whole, _ = await timed(inferred((window, each) for window in windows for each in sentences))
        part, _ = await timed(inferred((premise_for(each, text), each) for each in sentences))
        times.append((own, own / whole, own / part))
    own, over_whole, over_part = np.array(times).T
    print(
        f"{reply['usage']['prompt_tokens']} tokens: {np.median(own):.1f} s, {spread(over_whole)} the "
        f"cross-encoder's time on all of the passage, and {spread(over_part)} that on the best part"
    )


async def main(data_dir, rounds=3):
    text = "\n".join(dict.fromkeys(q.context for q in load_questions(Path(data_dir, "squad.dev.jsonl"))))
    await ENTAILMENT.infer("It loads.", "It is loaded.")
    async with server(*SERVE) as (client, process):
        await time_generated(client, process, int(rounds))
        for tokens in (500, 5000):
            await time_supplied(client, text[: int(tokens * CHARACTERS_A_TOKEN)], int(rounds))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
