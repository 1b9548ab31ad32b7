"""Quicker imports of large libraries."""

import gc
import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Keep the garbage collector, now and at exit, from scanning the million objects that imports make."""
    modules = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > modules:  # not in a sweep's later runs, whose garbage must not be kept
            gc.freeze()
        gc.enable()


def preload(*modules: str) -> None:
    """Import modules ahead of their use, in whichever process this runs."""
    with importing():
        for module in modules:
            importlib.import_module(module)
