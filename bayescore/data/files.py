"""What the readers share: finding a local file, its text, and why it cannot be read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from qsolve.storage import PathLike

ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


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


def read_text(path: Path, encoding: str | None = None) -> tuple[str, list[str]]:
    """Return a file's text, and a note if its encoding is a guess.

    Other code pages than Windows-1252 must be named: a few labels are too little text to tell them apart.
    """
    import chardet

    raw = path.read_bytes()
    used = encoding or chardet.detect(raw, max_bytes=len(raw), include_encodings=ENCODINGS)["encoding"]
    try:
        text = raw.decode(used or "utf-8").removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"{path.name} cannot be read as text ({error}). Save it as UTF-8, or set the option encoding."
        ) from error
    note = f"{path.name} is read as {used}. If names look wrong, save it as UTF-8 or set the option encoding."
    return text, [note] if not encoding and used == "Windows-1252" else []
