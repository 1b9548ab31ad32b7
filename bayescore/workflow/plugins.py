"""Finds a model, posterior or construction that an option names, in a user's file or in a package."""

import pkgutil
import runpy
import sys
from pathlib import Path
from typing import Any


def check_source(source: str | None, group: str) -> None:
    """Refuse a source that `load` cannot parse, or that names a file that is not there."""
    if source is None:
        return
    file, _ = _split(source)
    if file and not Path(file).is_file():
        raise ValueError(f"{group}.source names the file {file}, which does not exist.")
    if not file and ":" not in source:
        raise ValueError(
            f"{group}.source must be FILE.py, FILE.py:NAME or MODULE:NAME, not {source!r}. "
            f"Choose a built-in with {group}=NAME."
        )


def load(source: str, default: str) -> Any:
    """Return what `source` names: "FILE.py:NAME", "FILE.py" for its `default`, or "MODULE:NAME".

    A file is run afresh and is never imported, so its functions travel to workers by value, and no run of
    a sweep sees what an earlier one left in it.
    """
    file, name = _split(source)
    try:
        if not file:
            return pkgutil.resolve_name(source)
        if (beside := str(Path(file).resolve().parent)) not in sys.path:
            sys.path.append(beside)  # for the modules that it imports
        names = runpy.run_path(file)
    except Exception as error:
        raise ValueError(f"{source} could not be loaded. {type(error).__name__}: {error}") from error
    if (name or default) not in names:
        raise ValueError(f"{file} does not define {name or default!r}. Name what to use, as in {file}:NAME.")
    return names[name or default]


def _split(source: str) -> tuple[str, str]:
    """Return a source's file and the name within it. Either may be empty."""
    file, _, name = (source + ":" if source.endswith(".py") else source).rpartition(":")
    return (file, name) if file.endswith(".py") else ("", "")
