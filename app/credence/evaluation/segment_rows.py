"""The scores of an answer's segments, beside what logprobs and the model itself say at the same places."""

from dataclasses import dataclass

import numpy as np

from credence.answers.question import Question
from credence.concurrency import gather_or_cancel
from credence.engines.base import Json
from credence.evaluation.baselines import logprob_baselines
from credence.evaluation.client import EvalClient, EvalRequests, generation_in
from credence.evaluation.costly_baselines import ask_the_model
from credence.scoring.generation import Generation, Position
from credence.scoring.positions import positions_in
from credence.settings import Strategy

STREAMED, LOOKAHEAD, REVISED, ASKED = "Credence", "with look-ahead", "revised", "asking the model"
_CHECK = "Is that correct so far? Yes or No."


@dataclass(frozen=True)
class SegmentRow:
    group: str
    temperature: float
    right: bool
    tokens: list[int]  # up to the end of each segment
    signals: dict[str, np.ndarray]  # each has a value for each segment
    lookahead_tokens: int


async def segment_row(
    client: EvalClient, plan: EvalRequests, question: Question, temperature: float, strategy: Strategy
) -> SegmentRow | None:
    """None for an answer of one segment, which has no steps, and for one whose scores are not all there."""
    request = plan.request(question, temperature)
    reply = await client.chat(request, segments=strategy)
    if not (reply and (answer := generation_in(reply))):
        return None
    positions = step_ends(answer, strategy, client.scorer.surprisal_threshold)
    signals = {STREAMED: _scores(reply, "score"), REVISED: _scores(reply, "revised_score")}
    spent = 0
    if plan.lookahead_width:
        ahead = await client.chat(request, segments=strategy, lookahead={"width": plan.lookahead_width})
        # An engine that is not deterministic may have answered otherwise this time.
        if not ahead or ahead["choices"][0]["message"] != reply["choices"][0]["message"]:
            return None
        signals[LOOKAHEAD] = _scores(ahead, "score")
        spent = ahead["usage"]["completion_tokens"] - reply["usage"]["completion_tokens"]
    if len(positions) < 2 or any(len(s) != len(positions) or np.isnan(s).any() for s in signals.values()):
        return None
    running = logprob_baselines([answer.logprobs[: position.tokens] for position in positions])
    signals |= {f"running {name}": values for name, values in running.items()}
    if plan.ask_the_model:
        texts = (answer.text[: position.end] for position in positions)
        asked = await gather_or_cancel(ask_the_model(client, request, text, _CHECK) for text in texts)
        signals[ASKED] = np.array([reply["yes"] for reply in asked])
    tokens = [position.tokens for position in positions]
    right = await client.grader.grade(question, answer.reply)
    return SegmentRow(question.group, temperature, right, tokens, signals, spent)


def step_ends(answer: Generation, strategy: Strategy, surprisal_threshold: float) -> list[Position]:
    last = Position(len(answer.token_ids), len(answer.text))
    return [*positions_in(answer, strategy, surprisal_threshold), last]


def _scores(reply: Json, name: str) -> np.ndarray:
    return np.array([segment[name] for segment in reply["choices"][0]["confidence"]["segments"]], dtype=float)
