"""One side's networks: an autoencoder, and an inference network on its code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from recco.compute.arrays import Floats
from recco.deep.coclustering.starts import Matrix
from recco.deep.runtime import Runtime, to_numpy


@dataclass(frozen=True)
class Architecture:
    encoder: tuple[int, ...]
    """Widths after the input; the last is the code's. The decoder mirrors them."""
    inference: tuple[int, ...]
    """Widths between the code and the clusters."""
    activation: type[nn.Module]


@dataclass(frozen=True)
class Output:
    code: Tensor
    reconstruction: Tensor
    log_memberships: Tensor

    @cached_property
    def memberships(self) -> Tensor:
        return self.log_memberships.exp()


class SideNetwork(nn.Module):
    """With `separate`, only the reconstruction trains the autoencoder: the ablation DCC-SEP."""

    def __init__(
        self, n_inputs: int, n_clusters: int, shape: Architecture, runtime: Runtime, separate: bool
    ) -> None:
        super().__init__()
        widths = [n_inputs, *shape.encoder]
        self.encoder = _stack(widths, shape.activation, runtime)
        self.decoder = _stack(widths[::-1], shape.activation, runtime)
        self.inference = _stack(
            [widths[-1], *shape.inference, n_clusters], shape.activation, runtime
        )
        self.separate = separate

    def forward(self, inputs: Tensor) -> Output:
        code = self.encoder(inputs)
        reconstruction = self.decoder(code)
        code = code.detach() if self.separate else code
        return Output(code, reconstruction, self.inference(code).log_softmax(1))

    def autoencoder_weights(self) -> list[Tensor]:
        layers = [*self.encoder, *self.decoder]
        return [layer.weight for layer in layers if isinstance(layer, nn.Linear)]


class Assigner:
    """One side's memberships from its network's inputs, whether seen in training or not.

    The network moves to the CPU, so that a model pickled on one machine works on any, and to
    float64, so that a row's answer does not depend on the rows that come with it.
    """

    def __init__(self, network: SideNetwork) -> None:
        network.zero_grad()
        self.network = network.cpu().double().requires_grad_(False)

    def __call__(self, inputs: Floats) -> Floats:
        code = self.network.encoder(torch.from_numpy(np.array(inputs, np.float64)))
        return to_numpy(self.network.inference(code).softmax(1))


@dataclass(frozen=True)
class Fitted:
    """What a fit leaves behind."""

    row_inputs: Callable[[Matrix], Floats]
    assign_rows: Callable[[Floats], Floats]
    column_memberships: Floats
    curves: dict[str, Floats]

    def row_memberships(self, matrix: Matrix) -> Floats:
        return self.assign_rows(self.row_inputs(matrix))


def _stack(widths: Sequence[int], activation: type[nn.Module], runtime: Runtime) -> nn.Sequential:
    """Fully connected layers with activations between them, and none at the end."""
    layers: list[nn.Module] = []
    for n_inputs, n_outputs in pairwise(widths):
        layers += [runtime.linear(n_inputs, n_outputs), activation()]
    return nn.Sequential(*layers[:-1])
