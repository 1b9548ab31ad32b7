"""What every reader does first and last: find a local file, and explain why it cannot be read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from qsolve.storage import PathLike


def local_file(path: PathLike) -> Path:
    """Return the absolute path of a file on this machine that holds something. A URL is not one."""
    found = Path(path).expanduser().absolute()
    if not found.is_file():
        cause = "is a folder" if found.is_dir() else "does not exist"
        raise ValueError(f"{path} {cause}. Give the path of a local file, absolute or from {Path.cwd()}.")
    if not found.stat().st_size:
        raise ValueError(f"{path} is empty.")
    return found


@contextmanager
def parsing(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a third party's parser raises on a damaged file into an error that names the file."""
    try:
        yield
    except Exception as error:
        detail = str(error.__cause__ or error).strip().rstrip(".")
        raise ValueError(
            f"{path.name} cannot be read as {kind}: it is cut short, damaged or of another format ({detail})."
        ) from error
