"""GrACE's objective: squared error against binned targets, plus the language-model loss on the answer."""

from itertools import pairwise

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from credence.adapter.readout import Readout
from credence.engines.logit_shape import capped
from credence.training.examples import Examples
from credence.training.lora.packing import Pack
from credence.training.lora.tuner import Tuner
from credence.training.output_embedding import OutputEmbedding
from credence.training.probe import binned_targets
from credence.training.readout import Standardiser, probe_states

_LANGUAGE_WEIGHT = 0.1


def teacher_targets(examples: Examples, middle_states: np.ndarray) -> np.ndarray:
    """From a probe on a middle layer, which knows more than the last."""
    middle = Examples(middle_states, examples.features, examples.targets, examples.groups, examples.sources)
    return binned_targets(probe_states(middle)[0].held_out_scores, examples.targets)


class Grace:
    """It starts from the plain read-out. `change` is what the <CNF> embedding learns beside the LoRA."""

    def __init__(
        self,
        tuner: Tuner,
        plain: Readout,
        embedding: OutputEmbedding,
        examples: Examples,
        targets: np.ndarray,
        starts: list[int],
    ) -> None:
        def tensor(values: np.ndarray) -> torch.Tensor:
            return torch.tensor(values, dtype=torch.float32, device=tuner.device)

        self._tuner, self._plain, self._cap, self._starts = tuner, plain, embedding.cap, starts
        self._scaler = Standardiser.of(examples, embedding, plain.rows)
        self._rows, self._features, self._targets = map(
            tensor, (embedding.rows[plain.rows], examples.features, targets)
        )
        self._weights, self._biases = map(tensor, plain.arrays)
        self._centre, self._basis = tensor(self._scaler.centre), tensor(self._scaler.basis)
        self.change = tensor(np.zeros(len(self._centre))).requires_grad_()

    def loss(self, pack: Pack, states: torch.Tensor) -> torch.Tensor | float:
        own = [index for index in pack.paths if index < len(self._starts)]
        if not own:
            return 0.0
        reads = states[[pack.paths[index][-1] for index in own]].float().to(self._rows.device) @ self._rows.T
        reads = capped(reads, self._cap, torch.tanh)
        inputs = torch.cat([reads[:, 1:] - reads[:, :1], self._features[own]], dim=1)
        opinions, gate = (inputs @ self._weights + self._biases).chunk(2, dim=1)
        logits = (opinions * gate.softmax(1)).sum(1) + (inputs - self._centre) @ self._basis @ self.change
        paths = (pack.paths[index][self._starts[index] - 1 :] for index in own)
        before, nodes = zip(*{pair for path in paths for pair in pairwise(path)}, strict=True)
        written = torch.tensor([pack.tokens[node] for node in nodes], device=self._tuner.device)
        language = cross_entropy(self._tuner.logits(states[list(before)]), written)
        return (logits.sigmoid() - self._targets[own]).square().mean() + _LANGUAGE_WEIGHT * language

    def readout(self) -> Readout:
        return self._plain.corrected(1.0, *self._scaler.on_inputs(self.change.detach().cpu().numpy(), 0.0))
