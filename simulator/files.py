"""Reading and writing users' files: failures become Errors, and a write is all or nothing."""

import os
import secrets
from pathlib import Path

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
    """Replace the file whole, or leave it as it was."""
    data = content.encode() if isinstance(content, str) else content
    try:
        if Path(path).is_char_device() or Path(path).is_fifo():  # renaming would replace /dev/null itself
            Path(path).write_bytes(data)
        else:
            _replace(Path(path).resolve(), data)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from None


def _replace(target: Path, data: bytes) -> None:
    partial = target.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        with partial.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
