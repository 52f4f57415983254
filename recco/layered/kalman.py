"""A row's level over time, drawn by the simulation smoother of Durbin and Koopman (2002).

The level is a constant offset plus a few Ornstein-Uhlenbeck processes, each of which forgets at its
own time scale. It is observed, with noise, at the row's nodes: the distinct ticks of its ratings.
"""

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from recco.compute.arrays import Floats, Ints
from recco.compute.kernels import inner_kernel, kernel
from recco.layered.state_vectors import LENGTH, filled, read, roots, write

N_STATES = LENGTH
"""The offset, then the processes."""
N_SCALES = N_STATES - 1
"""Four: enough for a burst of clicks, a sitting, a few days and a season."""

# What is kept of each node between passes, as rows of states.
_SPREAD, _SIMULATED, _GAIN, _DATA, _NOISE = range(5)
_IDENTITY = np.eye(N_STATES)


def decays(starts: Ints, ticks: Floats, time_scales: Floats) -> Floats:
    """(nodes, states): how much of each state is left from the node before; 0 at a row's first."""
    gaps = np.diff(ticks, prepend=0).clip(min=0).astype(np.float32)
    left = np.exp(-gaps[:, None] * np.append(0, 1 / time_scales).astype(np.float32))
    left[starts[:-1][starts[:-1] < starts[1:]]] = 0
    return left


def smooth_rows(
    starts: Ints,
    left: Floats,
    variances: Floats,
    observed: Floats,
    precisions: Floats,
    expected: Floats,
    drawn: Floats,
    rng: Generator,
) -> Floats:
    """Fill (nodes, states) with the posterior mean in `expected`, and a posterior draw in `drawn`.

    Data simulated from the prior are smoothed beside the real ones; the error made on them is a
    draw of the posterior's noise. Returns (2, states): the prior energy of the smoothed real path,
    and of the simulated one. They agree, on average, at the variances of highest evidence.
    """
    energies, covariance = np.zeros((2, N_STATES)), np.empty((N_STATES, N_STATES))
    memory = np.empty((np.diff(starts).max(initial=0), 5, N_STATES))
    given = starts, left, np.sqrt([variances]), observed, precisions
    _smooth_rows(*given, expected, drawn, energies, memory, covariance, rng)
    return energies


@kernel
def _smooth_rows(
    starts: Ints,
    left: Floats,
    deviations: Floats,
    observed: Floats,
    precisions: Floats,
    expected: Floats,
    drawn: Floats,
    energies: Floats,
    memory: Floats,
    covariance: Floats,
    rng: Generator,
) -> None:
    for row in range(len(starts) - 1):
        first, stop = starts[row], starts[row + 1]
        _draw_shocks(first, stop, left, deviations, memory, rng)
        _filter(first, stop, left, observed, precisions, covariance, memory)
        _smooth_back(first, stop, left, memory)
        _smooth_forward(first, stop, left, memory, expected, drawn, energies)


@inner_kernel
def _draw_shocks(
    first: int, stop: int, left: Floats, deviations: Floats, memory: Floats, rng: Generator
) -> None:
    """Draw in a pass of its own, since each call to `rng` spills every vector register."""
    for node in range(first, stop):
        kept, decay = memory[np.uint64(node - first)], read(left, node)
        write(kept, _SPREAD, read(deviations, 0) * roots(filled(1) - decay * decay))
        kept[_NOISE, 0] = rng.standard_normal()
        for n in range(N_STATES):
            kept[_SIMULATED, n] = rng.standard_normal() if kept[_SPREAD, n] > 0 else 0.0


@inner_kernel
def _filter(
    first: int,
    stop: int,
    left: Floats,
    observed: Floats,
    precisions: Floats,
    covariance: Floats,
    memory: Floats,
) -> None:
    """The Kalman filter, on the real data and on data that it simulates from the shocks."""
    real = simulated = truth = filled(0)
    for n in range(N_STATES):
        write(covariance, n, filled(0))
    for node in range(first, stop):
        kept, decay = memory[np.uint64(node - first)], read(left, node)
        spread, noise_variance = read(kept, _SPREAD), 1 / precisions[node]
        real, simulated = real * decay, simulated * decay
        truth = truth * decay + spread * read(kept, _SIMULATED)

        carried = filled(0)
        for n in range(N_STATES):
            carried = carried + read(covariance, n) * decay[n]
        with_level = carried * decay + spread * spread  # each state's covariance with their sum
        precision = 1 / (noise_variance + _total(with_level))
        gain = with_level * precision
        for n in range(N_STATES):
            prior = read(covariance, n) * decay * decay[n] + read(_IDENTITY, n) * spread * spread
            write(covariance, n, prior - gain * with_level[n])

        surprise = observed[node] - _total(real)
        simulated_surprise = math.sqrt(noise_variance) * kept[_NOISE, 0] + _total(truth - simulated)
        real, simulated = real + gain * surprise, simulated + gain * simulated_surprise
        write(kept, _GAIN, gain)
        write(kept, _SIMULATED, truth)
        kept[_DATA, 0], kept[_NOISE, 0] = surprise * precision, simulated_surprise * precision


@inner_kernel
def _smooth_back(first: int, stop: int, left: Floats, memory: Floats) -> None:
    """Replace a node's surprises by how hard it and all later nodes pull on each state."""
    real = simulated = filled(0)
    for node in range(stop - 1, first - 1, -1):
        kept, decay = memory[np.uint64(node - first)], read(left, node)
        gain = read(kept, _GAIN)
        real = real + filled(kept[_DATA, 0] - _total(gain * real))
        simulated = simulated + filled(kept[_NOISE, 0] - _total(gain * simulated))
        write(kept, _DATA, real)
        write(kept, _NOISE, simulated)
        real, simulated = real * decay, simulated * decay


@inner_kernel
def _smooth_forward(
    first: int,
    stop: int,
    left: Floats,
    memory: Floats,
    expected: Floats,
    drawn: Floats,
    energies: Floats,
) -> None:
    """Build both smoothed paths from the shocks that the pulls imply."""
    real = simulated = filled(0)
    for node in range(first, stop):
        kept, decay = memory[np.uint64(node - first)], read(left, node)
        spread = read(kept, _SPREAD)
        shock, simulated_shock = spread * read(kept, _DATA), spread * read(kept, _NOISE)
        write(energies, 0, read(energies, 0) + shock * shock)
        write(energies, 1, read(energies, 1) + simulated_shock * simulated_shock)
        real = real * decay + spread * shock
        simulated = simulated * decay + spread * simulated_shock
        write(expected, node, real)
        write(drawn, node, real + read(kept, _SIMULATED) - simulated)


@inner_kernel
def _total(states: Any) -> float:
    total = 0.0
    for n in range(N_STATES):
        total += states[n]
    return total
