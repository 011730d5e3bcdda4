"""Scoring each sentence of one answer from the tap's rows, and a long answer by its sentences."""

from typing import Self

import numpy as np

from credence.adapter.claims import sentence_features, under_prior
from credence.adapter.format import Adapter, TapFit
from credence.engines.base import Json
from credence.scoring import doubts
from credence.scoring.claim_features import Prompt, claim_inputs
from credence.scoring.confidence import Claim, Confidence, Doubt
from credence.scoring.generation import Generation, Transcript
from credence.scoring.sentences import Sentence, SentenceFinder


class ClaimScorer:
    """Give it a growing answer with `follow` and `close`, or a whole one with `read`."""

    def __init__(
        self, adapter: Adapter, fit: TapFit, request: Json, prompt_ids: list[int], first_row: np.ndarray
    ) -> None:
        """`first_row` is the tap's after the prompt."""
        self._fit, self._head, self._columns = fit, fit.heads["claim"], fit.columns["claim"]
        self._scope = adapter.head_scopes.get("claim", adapter.scope)
        self._request, self._prompt_ids = request, prompt_ids
        self._fitted_prior, self._knows_writer = adapter.claim_prior, adapter.knows_writer
        self._prompt: Prompt | None = None
        self._finder = SentenceFinder()
        self.is_unlike = self._head.is_unlike(first_row[self._columns])
        self.asks_for_long = bool(fit.long) and self._head.asks_for_long(first_row[self._columns])
        self._excess = self._scope.excess(request, len(prompt_ids), 0)
        self.claims: list[Claim] = []

    def follow(self, transcript: Transcript) -> None:
        for sentence in self._finder.follow(transcript):
            self._add(
                sentence, transcript, transcript.rows_between(sentence.first_token, sentence.tokens + 1)
            )

    def close(self, answer: Generation) -> None:
        """Score the last sentence. One that was cut short may say less than it would have."""
        self._add_all(self._finder.close(answer), answer, is_whole=not answer.truncated)

    def read(self, answer: Generation, is_prefix: bool = False) -> Self:
        self._add_all(self._finder.read(answer), answer)
        if not is_prefix or answer.text.rstrip(" ").endswith((*".!?\n",)):
            self.close(answer)
        return self

    def under(self, prior: float | None) -> Self:
        """For a writer of whose sentences that share is right. Without that, the scores only rank."""
        for claim in self.claims:
            claim.calibrated &= bool(prior) or self._knows_writer
            if claim.score and prior and self._fitted_prior:
                claim.score = under_prior(claim.score, self._fitted_prior, prior)
        return self

    def score_of(self, text: Generation, is_prefix: bool) -> tuple[float | None, Doubt | None]:
        """The chance that no sentence of the answer is wrong, given `text`, which is it or its beginning."""
        assert self._fit.long
        scores = [claim.score for claim in self.claims if claim.end <= len(text.text)]
        name, model = ("long_prefix", self._fit.long.prefix) if is_prefix else ("long", self._fit.long.whole)
        if None in scores:
            return None, doubts.READ_FAILED
        if not (scores or is_prefix):
            return None, self._doubt(0, name) or (doubts.TRUNCATED if text.truncated else doubts.NO_CLAIM)
        if model is None:
            return None, doubts.headless(name)
        score = round(float(model(sentence_features([score or 0 for score in scores]))), 4)
        return score, self._doubt(len(text.token_ids), name)

    def agreeing_with(self, whole: Confidence, answer: Generation) -> list[Claim]:
        """The claims. A short answer of one sentence has one score, from the head that knows such answers."""
        texts = [answer.text[claim.start : claim.end] for claim in self.claims]
        is_all = texts == [answer.text.strip()] and not answer.calls
        if whole.basis == "answer" and is_all and whole.reason in (None, "no_answer"):
            self.claims[0].score, self.claims[0].calibrated = whole.score, whole.calibrated
        return self.claims

    def _add_all(self, sentences: list[Sentence], answer: Generation, is_whole: bool = True) -> None:
        for sentence in sentences:
            rows = None if answer.rows is None else answer.rows[sentence.first_token : sentence.tokens + 1]
            self._add(sentence, answer, rows, is_whole)

    def _add(
        self,
        sentence: Sentence,
        answer: Generation | Transcript,
        rows: np.ndarray | None,
        is_whole: bool = True,
    ) -> None:
        score = None
        if rows is not None:
            self._prompt = self._prompt or Prompt.of(self._request, self._prompt_ids)
            own = rows[:, self._columns]
            logit = self._head.logit(
                *claim_inputs(self._prompt, sentence, answer.token_ids, answer.logprobs, own)
            )
            score = round(float(self._head.calibrator(np.array(logit))), 4) if np.isfinite(logit) else None
        backed = score is not None and is_whole and not self._doubt(sentence.tokens, "claim")
        self.claims.append(Claim(start=sentence.start, end=sentence.end, score=score, calibrated=backed))

    def _doubt(self, answer_tokens: int, head: str) -> Doubt | None:
        excess = self._excess
        if not excess and answer_tokens > self._scope.max_answer_tokens:
            excess = self._scope.excess(self._request, len(self._prompt_ids), answer_tokens)
        if excess or self.is_unlike:
            return doubts.out_of_scope(excess) if excess else doubts.UNLIKE
        return next(
            (doubts.unproven(name) for name in ("claim", head) if not self._fit.is_proven(name)), None
        )
