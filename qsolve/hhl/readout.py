"""Signed amplitudes from measured counts, by interference with a known state."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from qiskit import QuantumCircuit

from qsolve.hhl.circuits import assemble
from qsolve.hhl.clock import Clock, reciprocal
from qsolve.hhl.system import Spectrum, system_qubits
from qsolve.kernels import Array


@dataclass(frozen=True)
class Interferometer:
    """HHL on one branch of an extra qubit, and a uniform vector u on the other.

    After a Hadamard on that qubit, entry i is seen with probability (αx[i] ± βu[i])²/2. The difference of
    the two is linear in x[i], and noise that adds to both alike cancels from it.
    """

    spectrum: Spectrum
    clock: Clock

    @property
    def share(self) -> float:
        """β², set for the least variance at the success probability of a random b."""
        signal = np.sqrt(np.mean(reciprocal(self.spectrum.values, self.clock.constant) ** 2))
        return max(float(signal / (1 + signal)), 0.15)

    def circuit(self, b: Array) -> QuantumCircuit:
        """Return the circuit for a unit vector b, (n,), with every qubit left to be measured."""
        uniform = np.full(len(b), np.sqrt(self.share / len(b)))
        return assemble(self.spectrum, self.clock, np.sqrt(1 - self.share) * b, uniform)

    def amplitudes(self, frequencies: Array) -> Array:
        """Return gain·A⁻¹b, (n,), from the share of shots that gave each outcome, (2^qubits,)."""
        size = len(self.spectrum.values)
        outcomes = frequencies.reshape(2, 2, -1, 2 ** system_qubits(size))  # reference, flag, clock, system
        plus, minus = outcomes[:, 1, 0, :size]
        return (plus - minus) / (2 * np.sqrt((1 - self.share) * self.share / size))


def flip(frequencies: Array, rates: Sequence[float]) -> Array:
    """Return the frequencies, (2^k,), after bit i of each outcome flips with probability rates[i]."""
    for bit, rate in enumerate(rates):
        halves = frequencies.reshape(-1, 2, 2**bit)
        frequencies = ((1 - rate) * halves + rate * halves[:, ::-1]).ravel()
    return frequencies


def mitigate(frequencies: Array, rates: Sequence[float]) -> Array:
    """Undo `flip`. Twirled measurements err alike on 0 and 1, so one rate a qubit describes them."""
    return flip(frequencies, [rate / (2 * rate - 1) for rate in rates])


def tally(outcomes: Array, qubits: int) -> Array:
    """Return the share of the measured integers, (shots,), that equals each outcome, (2^qubits,)."""
    return np.bincount(outcomes, minlength=2**qubits) / len(outcomes)
