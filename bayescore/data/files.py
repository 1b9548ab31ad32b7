"""What the readers share: finding a local file, its text, and why it cannot be read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from qsolve.storage import PathLike

ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
SAMPLE_BYTES = 2**24
WAY_OUT = "save it as UTF-8, or set the option encoding."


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


class TextFile:
    """A file of text, in the encoding that the user names or else the one that chardet finds.

    Code pages other than Windows-1252 must be named: a few labels are too little text to tell them apart.
    """

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        import chardet

        with path.open("rb") as file:
            found = chardet.detect(
                file.read(SAMPLE_BYTES), max_bytes=SAMPLE_BYTES, include_encodings=ENCODINGS
            )
        self.path, self.encoding = path, encoding or (found["encoding"] or "ascii").replace("ascii", "utf-8")
        guessed = self.encoding == "Windows-1252" and not encoding
        self.notes = (
            [f"{path.name} is read as Windows-1252. If names look wrong: {WAY_OUT}"] if guessed else []
        )

    def lines(self) -> Iterator[str]:
        """Yield the lines, with their ends."""
        try:
            with self.path.open(encoding=self.encoding, newline="") as file:
                yield from (line.removeprefix("\ufeff") for line in file)
        except (UnicodeError, LookupError) as error:
            raise ValueError(
                f"{self.path.name} is not {self.encoding} text. If it is text: {WAY_OUT}"
            ) from error
