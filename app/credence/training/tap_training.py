"""Training a tap head: linear pools and attention pools on a middle layer's states.

Each fold's questions are held back from one member of an ensemble, and tell it when to stop. The head is
the members' mean. States are loaded a batch at a time, so memory does not grow with their number.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.model_selection import GroupKFold
from torch.nn.functional import binary_cross_entropy_with_logits

from credence.adapter.feature_names import Purpose
from credence.adapter.tap_head import Matrix, Pool, TapHead, log_surprisal, pool_weights
from credence.scoring.heads import TapInputs

_BATCH, _MOST_EPOCHS, _PATIENCE = 64, 60, 4
_FEWEST_BATCHES = 8
_MOST_CACHED_BYTES = 2**30
_SPANS_FOR_MOMENTS = 500


@dataclass(frozen=True)
class TapSettings:
    """benchmarks/tap_choices.py compares these with others on validation questions."""

    pools: tuple[Pool, ...] = ("before", "last", "mean", "surprising")
    attention_pools: int = 2  # of each member
    members: int = 4
    learning_rate: float = 0.01  # over the square root of the width, for the weights on states
    key_speed: float = 3.0  # keys learn this much faster, or attention would stay even
    penalty: float = 100.0  # of the ridge, against the summed cross-entropy


def settings_for(purpose: Purpose) -> TapSettings:
    if purpose == "question":  # it has one state
        return TapSettings(pools=("before",), attention_pools=0)
    return TapSettings()


@dataclass(frozen=True)
class _Batch:
    states: torch.Tensor  # all the spans', one after another
    owner: torch.Tensor  # the span of each state
    pool_weights: torch.Tensor
    log_surprisal: torch.Tensor
    unattended: torch.Tensor  # minus infinity for the state before a span, and 0 for the others
    features: torch.Tensor


class _Spans:
    """The examples, of which as many as fit stay in memory."""

    def __init__(self, load: Callable[[int], TapInputs], pools: Sequence[Pool]) -> None:
        self._load, self._pools = load, list(pools)
        self._cached: dict[int, tuple[np.ndarray, ...]] = {}
        self._room = _MOST_CACHED_BYTES

    def batch(self, indices: Sequence[int]) -> _Batch:
        states, weights, logs, unattended, features = zip(*map(self._arrays, indices), strict=True)
        owner = np.repeat(np.arange(len(indices)), [len(some) for some in states])

        def flat(parts: Sequence[np.ndarray]) -> torch.Tensor:
            return torch.from_numpy(np.concatenate(parts)).float()

        stacked = torch.tensor(np.array(features)).float()
        return _Batch(
            flat(states), torch.from_numpy(owner), flat(weights), flat(logs), flat(unattended), stacked
        )

    def _arrays(self, index: int) -> tuple[np.ndarray, ...]:
        if (arrays := self._cached.get(index)) is None:
            states, surprisal, features = self._load(index)
            skipped = np.zeros(len(states))
            skipped[0] = -np.inf if len(surprisal) else 0
            logs = np.concatenate([np.zeros(min(len(surprisal), 1)), log_surprisal(surprisal)])
            arrays = states, pool_weights(self._pools, surprisal), logs, skipped, features
            if states.nbytes <= self._room:
                self._cached[index] = (states.copy(), *arrays[1:])
                self._room -= states.nbytes
        return arrays


class _Ensemble(torch.nn.Module):
    """Every parameter's first axis is the member."""

    def __init__(self, sample: _Batch, settings: TapSettings, base_rate: float) -> None:
        super().__init__()
        members, heads, width = settings.members, settings.attention_pools, sample.states.shape[1]
        self._settings, self._sizes = settings, [len(settings.pools), heads, heads]
        self._centre, self._spread = sample.states.mean(0), sample.states.std(0) + 1e-3
        self._feature_centre, self._feature_spread = sample.features.mean(0), sample.features.std(0) + 1e-2
        self._speeds = torch.tensor([1, settings.key_speed, 1]).repeat_interleave(torch.tensor(self._sizes))[
            :, None
        ]
        generator = torch.Generator().manual_seed(0)
        rows = torch.zeros(members, sum(self._sizes), width)
        torch.split(rows, self._sizes, 1)[1].normal_(0, 0.1 / width**0.5, generator=generator)
        self.rows = torch.nn.Parameter(rows)
        self.slopes = torch.nn.Parameter(torch.linspace(1, 0, heads).repeat(members, 1))
        self.weights = torch.nn.Parameter(torch.zeros(members, sample.features.shape[1]))
        self.bias = torch.nn.Parameter(torch.full((members,), base_rate).logit(1e-3))

    def forward(self, batch: _Batch) -> torch.Tensor:
        """[span, member] logits, as `TapHead.logit` gives them."""
        # Standardising the weights in place of the states saves two passes over those.
        weight = (self.rows * self._speeds / self._spread).flatten(0, 1)
        rows = torch.unflatten(batch.states @ weight.T - weight @ self._centre, 1, self.rows.shape[:2])
        linear, keys, values = torch.split(rows, self._sizes, 2)

        def by_span(of_states: torch.Tensor) -> torch.Tensor:
            return of_states.new_zeros(len(batch.features), *of_states.shape[1:]).index_add(
                0, batch.owner, of_states
            )

        keys = keys + self.slopes * batch.log_surprisal[:, None, None]
        shares = (keys.clamp(-40, 40) + batch.unattended[:, None, None]).exp()
        attended = by_span(shares * values) / by_span(shares)
        features = (batch.features - self._feature_centre) / self._feature_spread
        pooled = by_span(linear * batch.pool_weights[:, None]).sum(2) + attended.sum(2)
        return pooled + features @ self.weights.T + self.bias

    @torch.no_grad()
    def head(self, feature_names: list[str]) -> TapHead:
        linear, keys, values = torch.split(self.rows * self._speeds / self._spread, self._sizes, 1)
        rows = torch.cat([linear.mean(0), keys.flatten(0, 1), values.flatten(0, 1) / len(values)])
        weights = self.weights.mean(0) / self._feature_spread
        return TapHead(
            rows=Matrix.of(rows.numpy(), -(rows @ self._centre).numpy()),
            pools=list(self._settings.pools),
            surprisal_slopes=self.slopes.flatten().double().round(decimals=5).tolist(),
            features=feature_names,
            weights=weights.double().round(decimals=6).tolist(),
            bias=round(float(self.bias.mean() - weights @ self._feature_centre), 6),
        )


def train_tap_head(
    load: Callable[[int], TapInputs],
    targets: np.ndarray,
    groups: np.ndarray,
    feature_names: list[str],
    settings: TapSettings,
) -> TapHead:
    """An uncalibrated head. `load` gives the inputs of the example with that index."""
    spans, rng, count = _Spans(load, settings.pools), np.random.default_rng(0), len(targets)
    model = _Ensemble(
        spans.batch(rng.permutation(count)[:_SPANS_FOR_MOMENTS].tolist()), settings, float(targets.mean())
    )
    held_back = torch.zeros(count, settings.members)
    for member, (_, rows) in enumerate(GroupKFold(settings.members).split(targets, groups=groups)):
        held_back[rows, member] = 1
    wanted = torch.tensor(targets).float()[:, None].expand_as(held_back)
    on_states = {"params": [model.rows], "lr": settings.learning_rate / model.rows.shape[2] ** 0.5}
    optimiser = torch.optim.Adam([on_states, {"params": [model.slopes, model.weights, model.bias]}], 0.01)

    best = [parameter.detach().clone() for parameter in model.parameters()]
    lowest, stale = torch.full((settings.members,), torch.inf), 0
    batches = max(count // _BATCH, _FEWEST_BATCHES)
    for _ in range(_MOST_EPOCHS):
        loss = torch.zeros(settings.members)  # on what each member holds back, as the epoch goes
        for indices in np.array_split(rng.permutation(count), batches):
            logits = model(spans.batch(indices.tolist()))
            losses = binary_cross_entropy_with_logits(logits, wanted[indices], reduction="none")
            loss += (losses.detach() * held_back[indices]).sum(0)
            fit = (losses * (1 - held_back[indices])).mean(0).sum()
            torch.autograd.backward(fit + settings.penalty / count * model.rows.square().sum() / 2)
            optimiser.step()
            optimiser.zero_grad()
        better, lowest = loss < lowest, torch.minimum(loss, lowest)
        for kept, parameter in zip(best, model.parameters(), strict=True):
            kept[better] = parameter.detach()[better]
        if (stale := 0 if better.any() else stale + 1) == _PATIENCE:
            break
    for kept, parameter in zip(best, model.parameters(), strict=True):
        parameter.data = kept
    return model.head(feature_names)
