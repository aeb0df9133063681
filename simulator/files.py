"""Reading and writing users' files: failures become Errors, and a write is all or nothing."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from simulator import limits
from simulator.errors import Error

StrPath = str | os.PathLike[str]


def read_bytes(path: StrPath) -> bytes:
    try:
        limits.FILE_BYTES.check(Path(path).stat().st_size, str(path))
        return Path(path).read_bytes()
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from None


def write_atomically(path: StrPath, content: bytes | str) -> None:
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def replacing(path: StrPath) -> Iterator[IO[bytes]]:
    """What is written replaces the file whole when the block ends. After any failure, the old file stays."""
    try:
        is_device = Path(path).is_char_device() or Path(path).is_fifo()  # renaming would replace /dev/null
        with Path(path).open("wb") if is_device else _beside(Path(os.path.realpath(path))) as file:
            yield file
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from None


def make_folder(path: StrPath) -> Path:
    try:
        Path(path).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"cannot make the folder {path}: {error.strerror}") from None
    return Path(path)


@contextmanager
def _beside(target: Path) -> Iterator[IO[bytes]]:
    partial = target.parent / f".{secrets.token_hex(6)}.partial"
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            partial.chmod(target.stat().st_mode)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
