"""Choosing the next token. Each choice has its own random stream, so a batch cannot change it."""

import random
from collections import Counter
from typing import Any

import torch
from transformers import MinPLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from credence.engines.embedded.options import Options

_GREEDY_BELOW = 1e-5  # as in vLLM


class Sampler:
    def __init__(self, options: Options, index: int, prompt: list[int]) -> None:
        self._options = options
        self._prompt = prompt
        # As in vLLM, a choice is what a request of its own gives with the seed raised by its index.
        self._random = random.Random(None if options.seed is None else str(options.seed + index))
        self._counts: Counter[int] = Counter()
        self._filters: list[Any] = []
        if options.min_p > 0:
            self._filters.append(MinPLogitsWarper(options.min_p))
        if options.top_k > 0:
            self._filters.append(TopKLogitsWarper(options.top_k))
        if options.top_p < 1:
            self._filters.append(TopPLogitsWarper(options.top_p))

    def choose(self, logits: torch.Tensor) -> int:
        scores = self._penalised(logits)
        if self._options.temperature < _GREEDY_BELOW:
            token = int(scores.numpy().argmax())
        else:
            scores = scores[None] / self._options.temperature
            for narrow in self._filters:
                scores = narrow(None, scores)
            # One uniform draw through the cumulative sum is far cheaper than torch.multinomial.
            cumulative = scores[0].softmax(-1).cumsum(-1, dtype=torch.float64)
            draw = self._random.random() * float(cumulative[-1])
            token = int(torch.searchsorted(cumulative, draw, right=True))
        self._counts[token] += 1
        return token

    def _penalised(self, logits: torch.Tensor) -> torch.Tensor:
        options = self._options
        scores = logits.clone()  # other choices may share the row
        if options.logit_bias:
            scores[list(options.logit_bias)] += torch.tensor(list(options.logit_bias.values()))
        if (penalty := options.repetition_penalty) != 1:
            seen = list({*self._prompt, *self._counts})
            scores[seen] *= torch.where(scores[seen] > 0, 1 / penalty, penalty)
        if self._counts and (options.frequency_penalty or options.presence_penalty):
            counts = torch.tensor(list(self._counts.values()))
            scores[list(self._counts)] -= options.frequency_penalty * counts + options.presence_penalty
        return scores
