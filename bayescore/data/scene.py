"""A cube on disk that is read a window at a time, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from qsolve.kernels import Array

Window = tuple[slice, slice]  # rows, columns

MAX_PIXELS, MAX_BANDS, MAX_VALUES = 2**28, 4096, 2**35
WINDOW_VALUES = 2**22
LARGEST_WINDOW_VALUES = 2**25  # a window grows this far so as not to unpack one block of the file twice
FILL = 1e30  # NaN, infinity and ±3.4e38, however it was rounded, all fail to be smaller than this


@dataclass(kw_only=True, eq=False)
class Scene(ABC):
    """A scene's description. It holds no open file.

    Attributes:
        shape: Rows and columns.
        block: The rows and columns that the file stores together.
        files: Every file that the scene is read from.
        georeference: `crs` with `transform` or `gcps`, and `rpcs`, as rasterio takes them, where known.
        bad: The bands that the file itself marks as unusable.
        nodata: Each band's values that mean "missing", by band.
        scales, offsets: What turns each band's stored values into physical ones, (bands,).
        wavelengths: In nanometres.
        axis: The axis of an array that holds the bands.
    """

    name: str
    shape: tuple[int, int]
    bands: int
    block: tuple[int, int]
    files: list[Path]
    georeference: dict[str, Any] = field(default_factory=dict)
    bad: list[int] = field(default_factory=list)
    nodata: dict[int, float] = field(default_factory=dict)
    scales: Array | None = None
    offsets: Array | None = None
    wavelengths: list[float] | None = None
    band_names: list[str] | None = None
    axis: int = 2
    class_names: dict[int, str] = field(default_factory=dict)
    colours: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        check_size(self.name, *self.shape, self.bands)

    @abstractmethod
    def stored(self, windows: Iterable[Window], bands: Sequence[int]) -> Iterator[tuple[Array, Array | None]]:
        """Yield each window's stored values, (bands, h, w), and where a mask hides them, if one does."""

    def windows(self) -> list[Window]:
        """Return windows that cover the scene, each made of whole blocks where memory allows."""
        (rows, columns), (high, wide) = self.shape, np.minimum(self.block, self.shape).tolist()
        largest = LARGEST_WINDOW_VALUES // self.bands
        wide = min(wide, largest)
        high = min(high, largest // wide)
        blocks = max(1, WINDOW_VALUES // (self.bands * high * wide))
        across = min(blocks, -(-columns // wide))
        high, wide = high * (blocks // across), wide * across
        return [
            (slice(top, min(top + high, rows)), slice(left, min(left + wide, columns)))
            for top in range(0, rows, high)
            for left in range(0, columns, wide)
        ]

    def physical(self, stored: Array, bands: Sequence[int], nodata: float | None = None) -> Array:
        """Return stored values, (bands, n), as scaled floats, with NaN for any that is missing.

        Integers become floats before any arithmetic, and single precision is used only where it is exact.
        """
        values = stored.astype(np.result_type(stored.dtype, np.float32).newbyteorder("="))
        marks = [[self.nodata.get(band, np.nan) for band in bands]] if self.nodata else []
        for mark in marks if nodata is None else [*marks, [nodata]]:
            np.copyto(
                values, np.nan, where=values == np.clip(mark, -FILL, FILL).astype(values.dtype)[:, None]
            )
        if stored.dtype.kind == "f" and values.size and not -FILL < values.min() <= values.max() < FILL:
            np.copyto(values, np.nan, where=np.abs(values) >= FILL)
        if self.scales is not None:
            values *= self.scales[bands, None].astype(values.dtype)
        if self.offsets is not None:
            values += self.offsets[bands, None].astype(values.dtype)
        return values

    def spectra(
        self,
        windows: Sequence[Window],
        bands: Sequence[int],
        nodata: float | None = None,
        where: Array | None = None,
    ) -> Iterator[Array]:
        """Yield each window's pixels, (n, bands), in reading order: all, or those true in `where`."""
        for window, (stored, hidden) in zip(windows, self.stored(windows, bands), strict=True):
            chosen = None if where is None else where[window]
            values = self.physical(_flatten(stored, chosen), bands, nodata)
            if hidden is not None:
                np.copyto(values, np.nan, where=_flatten(hidden, chosen))
            yield values.T


def _flatten(cube: Array, chosen: Array | None) -> Array:
    return cube.reshape(len(cube), -1) if chosen is None else cube[:, chosen]


def check_size(name: str, rows: int, columns: int, bands: int) -> None:
    """Refuse a scene that is empty or past the limits, before any of it is read."""
    size = f"{name} is {rows:,}×{columns:,} with {bands:,} bands"
    if min(rows, columns, bands) < 1:
        raise ValueError(f"{size}, so it holds nothing.")
    if rows * columns > MAX_PIXELS or bands > MAX_BANDS or rows * columns * bands > MAX_VALUES:
        raise ValueError(
            f"{size}, past the limit of {MAX_PIXELS:,} pixels, {MAX_BANDS:,} bands and {MAX_VALUES:,} "
            "values. Check its header, or cut it into tiles."
        )
