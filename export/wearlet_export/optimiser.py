"""Muon for weight matrices and AdamW for the rest, on one schedule.

On these small convolutions Muon needs about a third of the steps that AdamW does. torch's own Muon
takes only two-dimensional weights and computes in bfloat16, which most CPUs emulate slowly.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

MATRIX_RATE, MATRIX_DECAY = 0.05, 0.2
ADAM_RATE, ADAM_DECAY = 6e-3, 0.05
MOMENTUM = 0.9
WARM_UP_SHARE = 0.15
# Coefficients of the quintic Newton-Schulz iteration (Jordan et al. 2024).
_A, _B, _C = 3.4445, -4.775, 2.0315
_ITERATIONS = 4


def _orthogonalised(gradient: Tensor) -> Tensor:
    matrix = gradient.reshape(len(gradient), -1)
    tall = matrix.shape[0] > matrix.shape[1]
    matrix = (matrix.T if tall else matrix) / (matrix.norm() + 1e-7)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(
            matrix, torch.addmm(gram, gram, gram, beta=_B, alpha=_C), matrix, beta=_A
        )
    return (matrix.T if tall else matrix).reshape(gradient.shape)


class Optimiser:
    """Warms up, then anneals to zero over `steps`."""

    def __init__(self, matrices: Sequence[Tensor], others: Sequence[Tensor], steps: int) -> None:
        self._matrices = [(weight, torch.zeros_like(weight)) for weight in matrices]
        self._adam = torch.optim.AdamW(others, ADAM_RATE, weight_decay=ADAM_DECAY, fused=True)
        self._steps = steps
        self._done = 0

    @torch.no_grad()
    def step(self) -> None:
        """Apply and clear the gradients."""
        self._done += 1
        progress = self._done / self._steps
        annealed = (progress - WARM_UP_SHARE) / (1 - WARM_UP_SHARE)
        pace = progress / WARM_UP_SHARE if annealed < 0 else (1 + math.cos(math.pi * annealed)) / 2
        self._adam.param_groups[0]["lr"] = ADAM_RATE * pace
        self._adam.step()
        self._adam.zero_grad()
        for weight, momentum in self._matrices:
            if weight.grad is not None:
                momentum.lerp_(weight.grad, 1 - MOMENTUM)
                direction = _orthogonalised(weight.grad.lerp(momentum, MOMENTUM))
                weight.mul_(1 - MATRIX_RATE * pace * MATRIX_DECAY)
                weight.sub_(direction, alpha=MATRIX_RATE * pace)
                weight.grad = None
