"""The clock register: its size, its evolution time, and the flag rotation for each of its readings."""

from dataclasses import dataclass

import numpy as np

from qsolve.kernels import Array

MAX_QUBITS = 10
RIDGE = 1e-3  # holds the rotations near the plain reciprocal where the clock cannot tell eigenvalues apart


@dataclass(frozen=True, eq=False)
class Clock:
    """Phase estimation of A − lowest·I, in which reading j stands for the eigenvalue lowest + j·spacing.

    A negative `lowest` makes the clock signed.

    Attributes:
        amplitudes: The flag's amplitude for each reading, (2^qubits,): constant/λ, held to ±1, and adjusted
            for how phase estimation spreads an eigenvalue over its neighbours.
        gain: What the circuit multiplies A⁻¹b by, which is `constant` or a little less.
        error: The largest relative error of the inverse over the spectrum.
    """

    qubits: int
    lowest: float
    spacing: float
    constant: float
    amplitudes: Array
    gain: float
    error: float

    @property
    def time(self) -> float:
        """The t of exp(iAt), which the clock's qubits apply 1, 2, 4, ... times."""
        return 2 * np.pi / (2**self.qubits * self.spacing)


def reciprocal(values: Array, constant: float | Array) -> Array:
    """Return constant/values, held to ±1."""
    return np.sign(values) * constant / np.maximum(np.abs(values), constant)


def tune(values: Array, constant: float, sizes: range, tolerance: float, reach: float = np.inf) -> Clock:
    """Return the smallest clock whose error is within `tolerance`, or else the best one.

    Args:
        values: The eigenvalues, ascending, (n,).
        constant: The rotation constant.
        sizes: The numbers of qubits to try.
        reach: An eigenvalue above reach·constant gives too faint a signal to measure, so its error counts
            in absolute terms.
    """
    clocks = []
    for qubits in sizes:
        clocks.append(_flattest(values, constant, qubits, reach))
        if clocks[-1].error <= tolerance:
            break
    return min(clocks, key=lambda clock: clock.error)


def _flattest(values: Array, constant: float, qubits: int, reach: float) -> Clock:
    """Try many evolution times and shifts, and return the clock that follows 1/λ most closely."""
    ticks = 2**qubits
    trials = int(np.clip(2**17 // (len(values) * max(len(values), ticks)), 8, 512))
    below, above, width = np.random.default_rng(0).random((3, trials, 1))
    below, above = below**2 * ticks / 4, above**2 * ticks / 4  # spare readings on either side
    below[0] = above[0] = 0
    extent = constant * max(ticks / 4, 16) * 16**width  # eigenvalues beyond it wrap around the clock
    low, high = np.maximum(values[0], -extent), np.minimum(values[-1], extent)
    spacing = np.maximum(high - low, 1e-3 * constant) / np.maximum(ticks - 1 - below - above, 0.5)
    lowest = low - below * spacing
    spread = _fejer((values - lowest) / spacing, ticks)

    target, ratio = reciprocal(values, constant), np.abs(values) / constant
    weight = np.minimum(np.minimum(ratio, reach), ratio**3)  # eigenvalues below the constant hardly count
    amplitudes = reciprocal(lowest + spacing * np.arange(ticks), constant)
    inverse = np.linalg.inv(spread @ spread.mT + np.diag(RIDGE / np.clip(weight, 1e-3, 10) ** 2))
    gains = np.full((trials, 1), 0.95)
    for _ in range(4):
        missing = gains * target - _apply(spread, amplitudes)
        amplitudes = np.clip(amplitudes + _apply(spread.mT, _apply(inverse, missing)), -1, 1)
    responses = _apply(spread, amplitudes)
    gains = np.maximum(responses @ (weight**2 * target) / (weight**2 @ target**2), 0.5)
    errors = (weight * np.abs(responses / gains[:, None] - target)).max(axis=1)
    k = errors.argmin()
    return Clock(qubits, lowest[k, 0], spacing[k, 0], constant, amplitudes[k], gains[k] * constant, errors[k])


def _fejer(positions: Array, ticks: int) -> Array:
    """Return the chance of each reading, (..., ticks), for eigenvalues at these positions on the clock."""
    angle = np.pi * (positions[..., None] + 1e-6) / ticks  # the nudge avoids 0/0 on a reading
    tick = np.pi * np.arange(ticks) / ticks
    sines = np.concatenate([np.sin(angle), np.cos(angle)], axis=-1) @ np.stack([np.cos(tick), -np.sin(tick)])
    return (np.sin(angle * ticks) / ticks / sines) ** 2


def _apply(matrices: Array, vectors: Array) -> Array:
    return (matrices @ vectors[..., None])[..., 0]
