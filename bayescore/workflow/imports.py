"""Quicker imports of large libraries."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Keep the garbage collector, now and at exit, from scanning the million objects that imports make."""
    if "torch" in sys.modules or not gc.isenabled():  # a later run of a sweep, whose garbage must not be kept
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
