"""`credence score`: a file's rows, written back with an answer and a score each."""

import logging
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from credence.answers.question import Question
from credence.data.files.loading import read_questions
from credence.data.files.tables import Layout
from credence.data.files.writing import writer_for
from credence.engines.base import Json
from credence.errors import CredenceError
from credence.evaluation.client import EvalClient, EvalRequests, reply_in, with_room_for_thoughts
from credence.evaluation.run import open_client
from credence.files import write_atomically
from credence.long_runs import map_with_progress
from credence.settings import ServerSettings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ScorePlan:
    data: str
    layout: Layout
    requests: EvalRequests
    out: Path
    overwrite: bool
    run_file: Path
    is_limit_given: bool = True  # false: a model that thinks gets more tokens


def _require_room(plan: ScorePlan) -> None:
    out = plan.out
    if out.exists() and Path(plan.data).exists() and out.samefile(plan.data):
        raise CredenceError("--out must differ from --data, whose titles and other sheets would be lost.")
    if out.exists() and not plan.overwrite:
        raise CredenceError(f"{out} exists. Choose another --out, or give --overwrite.")
    if out.is_dir() or not os.access(out.parent, os.W_OK):
        raise CredenceError(f"Cannot write to {out}.")


async def score_file(settings: ServerSettings, plan: ScorePlan) -> None:
    write, out = writer_for(plan.out), plan.out
    _require_room(plan)
    reading = read_questions(plan.data, plan.layout)
    print(reading.summary(), file=sys.stderr)
    async with open_client(settings, plan.run_file) as client:
        requests = plan.requests
        if not plan.is_limit_given and any(question.reply is None for question in reading.questions):
            requests = await with_room_for_thoughts(requests, client.scorer)
        found = await map_with_progress(
            lambda question: _scored(client, requests, question),
            reading.questions,
            plan.requests.concurrency,
            "Scoring",
        )
    write_atomically(out, write([row | own for row, own in zip(reading.rows, found, strict=True)]))
    calibrated = sum(own["credence_calibrated"] for own in found)
    logger.info("%s has %d rows, of which %d have a calibrated score", out, len(found), calibrated)


async def _scored(client: EvalClient, plan: EvalRequests, question: Question) -> Json:
    """A row that has a reply gets the score of a supplied answer, and any other the model's own answer."""
    request, answer = plan.request(question, plan.temperatures[0]), question.reply
    request["confidence"] = {"segments": "none"}
    if answer is None:
        reply = await client.post("chat/completions", request)
        scored, answer = (reply["choices"][0], str(reply_in(reply))) if reply else (None, None)
    else:
        request["messages"] = [*request["messages"], {"role": "assistant", "content": answer}]
        scored = await client.post("confidence/score", request)
    confidence = (
        scored["confidence"] if scored else {"score": None, "calibrated": False, "reason": "too_long"}
    )
    return {"credence_answer": answer} | {
        f"credence_{name}": confidence[name] for name in ("score", "calibrated", "reason")
    }
