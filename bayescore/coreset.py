"""The coreset record and its file format."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Self

import numpy as np

from qsolve.kernels import Array
from qsolve.storage import PathLike, read_archive, write_archive

FORMAT, VERSION = "bayescore coreset", 1


@dataclass(frozen=True)
class KL:
    """An estimate of KL(coreset posterior ‖ full posterior), in nats.

    Attributes:
        stderr: The Monte Carlo standard error. It is 0 for an estimator that uses no draws, and says
            nothing there about the error of the Gaussian approximation.
        estimator: How the value was found, such as "importance" or "laplace".
    """

    value: float
    stderr: float
    estimator: str

    def __float__(self) -> float:
        return self.value


UNMEASURED = KL(float("nan"), float("nan"), "unmeasured")


@dataclass(frozen=True, eq=False)
class Coreset:
    """Weighted rows whose posterior stands in for that of all the data.

    Attributes:
        indices: Distinct rows of the data, (m,).
        weights: Their positive weights, (m,).
        path: The size and KL of smaller coresets on the way to this one, where they were asked for.
    """

    indices: Array
    weights: Array
    kl: KL = UNMEASURED
    path: list[tuple[int, float]] = field(default_factory=list)

    def __post_init__(self) -> None:
        indices, weights = np.asarray(self.indices), np.asarray(self.weights, dtype=float)
        if indices.ndim != 1 or indices.shape != weights.shape:
            raise ValueError(f"A coreset needs one weight an index, not {weights.shape} for {indices.shape}.")
        if indices.dtype.kind not in "iu" or (indices < 0).any() or len(np.unique(indices)) < len(indices):
            raise ValueError("A coreset's indices must be distinct row numbers.")
        if not (np.isfinite(weights) & (weights > 0)).all():
            raise ValueError("A coreset's weights must be positive and finite.")
        object.__setattr__(self, "indices", indices.astype(np.int64))
        object.__setattr__(self, "weights", weights)

    def __len__(self) -> int:
        return len(self.indices)

    def dense(self, rows: int) -> Array:
        """Return one weight for each of the data's `rows`, 0 outside the coreset."""
        weights = np.zeros(rows)
        weights[self.indices] = self.weights
        return weights

    @classmethod
    def merge(cls, parts: Iterable["Coreset"]) -> Self:
        """Return the union of coresets that index the same data, adding the weights of a shared row."""
        parts = list(parts)
        indices, slots = np.unique(np.concatenate([part.indices for part in parts]), return_inverse=True)
        return cls(indices, np.bincount(slots, np.concatenate([part.weights for part in parts])))

    def save(self, path: PathLike) -> None:
        """Write an .npz archive to exactly `path`."""
        header = {"kl": asdict(self.kl), "path": self.path}
        write_archive(path, FORMAT, VERSION, header, {"indices": self.indices, "weights": self.weights})

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read what `save` wrote."""
        header, arrays = read_archive(path, FORMAT, VERSION)
        steps = [(size, kl) for size, kl in header["path"]]
        return cls(arrays["indices"], arrays["weights"], KL(**header["kl"]), steps)
