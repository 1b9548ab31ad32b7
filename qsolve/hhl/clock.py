"""The clock register: its size, its evolution time, and the flag rotation for each of its readings."""

from dataclasses import dataclass

import numpy as np

from qsolve.kernels import Array

MAX_QUBITS = 10


@dataclass(frozen=True)
class Clock:
    """Phase estimation of A − lowest·I, in which reading j stands for the eigenvalue lowest + j·spacing.

    A negative `lowest` makes the clock signed.

    Attributes:
        constant: The flag's amplitude for an eigenvalue λ is constant/λ, held to ±1.
        gain: What the circuit multiplies A⁻¹b by: `constant`, less what leaks to neighbouring readings.
        error: The largest relative error of the inverse over the spectrum.
    """

    qubits: int
    lowest: float
    spacing: float
    constant: float
    gain: float
    error: float

    @property
    def time(self) -> float:
        """The t of exp(iAt), which the clock's qubits apply 1, 2, 4, ... times."""
        return 2 * np.pi / (2**self.qubits * self.spacing)

    @property
    def amplitudes(self) -> Array:
        """The flag's amplitude for each reading, (2^qubits,)."""
        return reciprocal(self.lowest + self.spacing * np.arange(2**self.qubits), self.constant)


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
            in absolute terms, and it may wrap around the clock.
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
    below, above, width = np.random.default_rng(0).random((3, max(16, 2**13 // ticks)))
    below, above = below**2 * ticks / 4, above**2 * ticks / 4  # spare readings on either side
    below[0] = above[0] = 0
    extent = constant * np.maximum(reach * 16**width, 1)
    low, high = np.maximum(values[0], -extent), np.minimum(values[-1], extent)
    spacing = np.maximum(high - low, 1e-3 * constant) / np.maximum(ticks - 1 - below - above, 0.5)
    lowest = low - below * spacing
    responses = _responses(values, lowest[:, None], spacing[:, None], ticks, constant)

    target, ratio = reciprocal(values, constant), np.abs(values) / constant
    weight = np.minimum(np.minimum(ratio, reach), ratio**3)  # eigenvalues below the constant hardly count
    gains = np.maximum(responses @ (weight**2 * target) / (weight**2 @ target**2), 0.5)
    errors = (weight * np.abs(responses / gains[:, None] - target)).max(axis=1)
    best = errors.argmin()
    return Clock(qubits, lowest[best], spacing[best], constant, gains[best] * constant, errors[best])


def _responses(values: Array, lowest: Array, spacing: Array, ticks: int, constant: float) -> Array:
    """Return each eigenvector's amplitude with the flag up and the clock back at zero, (clocks, n).

    Phase estimation spreads an eigenvalue over the readings by the Fejér kernel.
    """
    readings = np.arange(ticks)
    angle = np.pi * ((values - lowest) / spacing + 1e-6) / ticks  # the nudge avoids 0/0 on a reading
    tick = np.pi * readings / ticks
    sines = np.stack([np.sin(angle), np.cos(angle)], axis=-1) @ np.stack([np.cos(tick), -np.sin(tick)])
    spread = np.reciprocal(np.square(sines, out=sines), out=sines)
    amplitudes = reciprocal(lowest + spacing * readings, constant)
    return (np.sin(angle * ticks) / ticks) ** 2 * (spread @ amplitudes[:, :, None])[:, :, 0]
