"""Training the read-out's small network."""

from dataclasses import dataclass

import numpy as np
import torch

HIDDEN_UNITS = 64
_BATCH = 256
_EPOCHS = 15
_FEWEST_STEPS = 400
_DROPOUT = 0.2


@dataclass(frozen=True)
class Weights:
    """Unit 0 of the first layer is the linear part. The others are the hidden units."""

    first_layer: np.ndarray  # [unit, input]
    biases: np.ndarray
    hidden_outputs: np.ndarray


def train_network(inputs: np.ndarray, targets: np.ndarray, noise: np.ndarray, penalty: float) -> Weights:
    """Cross-entropy against soft `targets`, with a ridge `penalty` on the mean loss.

    `noise` maps independent unit normals to the error that an engine adds to the inputs.
    """
    x, y, mixing = (torch.as_tensor(array, dtype=torch.float32) for array in (inputs, targets, noise))
    steps = max(_EPOCHS * len(x) // _BATCH, _FEWEST_STEPS)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        first = torch.nn.Linear(x.shape[1], 1 + HIDDEN_UNITS)
        outputs = torch.nn.Parameter(torch.randn(HIDDEN_UNITS) * 0.1)
        optimiser = torch.optim.Adam([*first.parameters(), outputs], lr=1e-2)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
        for _ in range(steps):
            batch = torch.randint(len(x), (_BATCH,))
            units = first(x[batch] + torch.randn(_BATCH, len(mixing)) @ mixing)
            logits = units[:, 0] + torch.nn.functional.dropout(units[:, 1:].relu(), _DROPOUT) @ outputs
            loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, y[batch])
            optimiser.zero_grad()
            torch.autograd.backward(loss + penalty * (first.weight.square().sum() + outputs.square().sum()))
            optimiser.step()
            schedule.step()
    return Weights(*(tensor.detach().double().numpy() for tensor in (first.weight, first.bias, outputs)))
