"""Measuring the scores of sentences, beside free signals on the same sentences."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from credence.answers.judge import Grader
from credence.answers.question import Question
from credence.concurrency import gather_or_cancel
from credence.engines.base import Json
from credence.evaluation.intervals import score_metrics
from credence.scoring.generation import Generation
from credence.scoring.sentences import Sentence, sentences_in


@dataclass(frozen=True)
class GradedClaim:
    sentence: Sentence
    score: float
    right: bool | None  # None: the reference does not say


async def graded_claims(
    grader: Grader, question: Question, answer: Generation, claims: list[Json]
) -> list[GradedClaim]:
    """Those of a reply's `claims` that have a score, and that no token limit cut."""
    scores = {claim["start"]: claim["score"] for claim in claims}
    whole = [s for s in sentences_in(answer, without_cut=True) if scores.get(s.start) is not None]
    grades = await gather_or_cancel(
        grader.grade_sentence(question, answer.text, s.start, s.end) for s in whole
    )
    return [GradedClaim(s, scores[s.start], right) for s, right in zip(whole, grades, strict=True)]


def free_signals(sentence: Sentence, answer: Generation) -> dict[str, float]:
    """Each lies between 0 and 1, and is higher where a sentence is likelier to be right."""
    logprobs = answer.logprobs[sentence.first_token : sentence.tokens]
    return {
        "mean logprob": math.exp(sum(logprobs) / len(logprobs)),
        "lowest logprob": math.exp(min(logprobs)),
        "summed logprob": 1 / (1 - min(sum(logprobs), 0)),
        "length": 1 / len(logprobs),
        "place": 1 / (1 + sentence.index),
    }


def summarise_claims(answers: Sequence[tuple[Question, Generation, list[GradedClaim]]]) -> list[Json]:
    """A result for each `domain`, since pooling tasks inflates AUROC."""
    results = []
    for domain in dict.fromkeys(question.domain for question, _, claims in answers if claims):
        every = [
            (q, answer, claim) for q, answer, claims in answers if q.domain == domain for claim in claims
        ]
        if rows := [row for row in every if row[2].right is not None]:
            signals = [free_signals(claim.sentence, answer) for _, answer, claim in rows]
            metrics = score_metrics(
                np.array([claim.right for *_, claim in rows]),
                np.array([claim.score for *_, claim in rows]),
                {name: np.array([own[name] for own in signals]) for name in signals[0]},
                np.array([question.group for question, *_ in rows]),
            )
            results.append({"domain": domain, "unchecked": len(every) - len(rows)} | metrics)
    return results
