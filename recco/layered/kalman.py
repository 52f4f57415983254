"""A row's level over time, drawn by the simulation smoother of Durbin and Koopman (2002).

The level is a constant offset plus a few Ornstein-Uhlenbeck processes, each of which forgets at its
own time scale. It is observed, with noise, at the row's nodes: the distinct ticks of its ratings.
"""

import math

import numpy as np
from numpy.random import Generator

from recco.compute.arrays import Floats, Ints
from recco.compute.kernels import inner_kernel, kernel

N_SCALES = 4
"""Enough for a burst of clicks, a sitting, a few days and a season."""
N_STATES = 1 + N_SCALES
"""The offset, then the processes."""

_GAIN, _SIMULATED, _SPREAD, _DATA, _NOISE = range(5)  # what is kept of each node between passes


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
    energies = np.zeros((2, N_STATES))
    memory = np.empty((np.diff(starts).max(initial=0), 5, N_STATES))
    covariance, states = np.empty((N_STATES, N_STATES)), np.empty((3, N_STATES))
    given = starts, left, np.sqrt(variances), observed, precisions
    _smooth_rows(*given, expected, drawn, energies, memory, covariance, states, rng)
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
    states: Floats,
    rng: Generator,
) -> None:
    for row in range(len(starts) - 1):
        first, stop = starts[row], starts[row + 1]
        covariance[:], states[:] = 0, 0
        for node in range(first, stop):
            _filter(node, left, deviations, observed, precisions, covariance, states, rng,
                    memory[node - first])  # fmt: skip
        states[:] = 0
        for node in range(stop - 1, first - 1, -1):
            _smooth_back(node, left, states, memory[node - first])
        states[:] = 0
        for node in range(first, stop):
            kept = memory[node - first]
            for n in range(N_STATES):
                for series in range(2):
                    shock = kept[_SPREAD, n] * kept[_DATA + series, n]
                    energies[series, n] += shock * shock
                    states[series, n] = left[node, n] * states[series, n] + kept[_SPREAD, n] * shock
                expected[node, n] = states[0, n]
                drawn[node, n] = states[0, n] + kept[_SIMULATED, n] - states[1, n]


@inner_kernel
def _filter(
    node: int,
    left: Floats,
    deviations: Floats,
    observed: Floats,
    precisions: Floats,
    covariance: Floats,
    states: Floats,
    rng: Generator,
    kept: Floats,
) -> None:
    """One Kalman step. `states` holds the filtered real path, the simulated one, and its truth."""
    variance = 1 / precisions[node]
    surprise, simulated_surprise = observed[node], math.sqrt(variance) * rng.standard_normal()
    for a in range(N_STATES):
        spread = deviations[a] * math.sqrt(1 - left[node, a] ** 2)
        for series in range(3):
            states[series, a] *= left[node, a]
        if spread > 0:
            states[2, a] += spread * rng.standard_normal()
        total = spread * spread
        for b in range(N_STATES):
            covariance[a, b] *= left[node, a] * left[node, b]
            total += covariance[a, b]
        covariance[a, a] += spread * spread
        kept[_GAIN, a], kept[_SIMULATED, a], kept[_SPREAD, a] = total, states[2, a], spread
        variance += total
        surprise -= states[0, a]
        simulated_surprise += states[2, a] - states[1, a]
    for a in range(N_STATES):
        for b in range(N_STATES):
            covariance[a, b] -= kept[_GAIN, a] * kept[_GAIN, b] / variance
    for a in range(N_STATES):
        kept[_GAIN, a] /= variance
        states[0, a] += kept[_GAIN, a] * surprise
        states[1, a] += kept[_GAIN, a] * simulated_surprise
    kept[_DATA, 0], kept[_NOISE, 0] = surprise / variance, simulated_surprise / variance


@inner_kernel
def _smooth_back(node: int, left: Floats, pulls: Floats, kept: Floats) -> None:
    """Replace a node's surprises by how hard it and all later nodes pull on each state."""
    for series in range(2):
        own = kept[_DATA + series, 0]
        for n in range(N_STATES):
            own -= kept[_GAIN, n] * pulls[series, n]
        for n in range(N_STATES):
            kept[_DATA + series, n] = pulls[series, n] + own
            pulls[series, n] = left[node, n] * kept[_DATA + series, n]
