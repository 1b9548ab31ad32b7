"""Scenes and label images in GeoTIFF, ENVI and ERDAS files, through rasterio."""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning

from bayescore.data.files import parsing
from bayescore.data.scene import Scene, Window
from qsolve.kernels import Array


def open_raster(path: Path, mode: str = "r", **options: Any) -> Any:
    """Open a file with rasterio. One with no georeference is as welcome as any other."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        return rasterio.open(path, mode, **options)
