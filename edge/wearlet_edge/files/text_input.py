"""Where a table's text comes from: a file, a member of a zip, or a pipe."""

import codecs
import contextlib
import gzip
import io
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import charset_normalizer

from wearlet_edge.errors import RecordingError

PIECE_BYTES = 1 << 19
# A short first piece gives the first decision sooner.
FIRST_PIECE_BYTES = PIECE_BYTES // 8
# The format is worked out from this many lines.
HEAD_LINES = 200
MAX_LINE_CHARACTERS = 1 << 17
# What apps write, and what Excel saves as "Unicode text" and as "CSV".
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
STANDARD_INPUT = Path("-")

Location = Path | zipfile.Path


class TextInput(NamedTuple):
    """`pieces` gives the lines in pieces, without their newlines: afresh, unless it `is_pipe`."""

    name: str
    pieces: Callable[[], Iterator[list[str]]]
    is_pipe: bool = False


def is_pipe(path: Location) -> bool:
    """Tell whether a path gives its bytes only once, as a pipe or a serial port does."""
    if isinstance(path, zipfile.Path):
        return False
    return path == STANDARD_INPUT or path.is_fifo() or path.is_char_device()


def text_input(path: Location) -> TextInput:
    """Return a file's text. It is gzipped if its name ends in .gz."""
    name = "standard input" if path == STANDARD_INPUT else str(path)
    return TextInput(name, lambda: lines_of(name, _decoded(name, _bytes(path))), is_pipe(path))


def _bytes(path: Location) -> Iterator[bytes]:
    try:
        with contextlib.ExitStack() as stack:
            if path == STANDARD_INPUT:
                path = Path("/dev/stdin")
            # Unbuffered, a pipe gives what has arrived, and does not wait for a whole piece.
            opened = path.open("rb", buffering=0) if isinstance(path, Path) else path.open("rb")
            read = stack.enter_context(opened).read
            if path.suffix.lower() == ".gz":
                read = stack.enter_context(gzip.open(opened)).read
            size = FIRST_PIECE_BYTES
            while piece := read(size):
                yield piece
                size = PIECE_BYTES
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise RecordingError(f"cannot read {path}: {reason}") from error


def _decoded(name: str, pieces: Iterator[bytes]) -> Iterator[str]:
    first = b""
    for piece in pieces:
        first += piece
        if len(first) >= FIRST_PIECE_BYTES or first.count(b"\n") >= HEAD_LINES:
            break
    whole_lines = first.rpartition(b"\n")[0] or first
    found = charset_normalizer.from_bytes(whole_lines, cp_isolation=ENCODINGS, threshold=1).best()
    encoding = found.encoding if found else "utf_8"
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    try:
        yield decoder.decode(first).removeprefix("\ufeff")
        yield from map(decoder.decode, pieces)
        yield decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        raise RecordingError(f"{name} is not UTF-8 text. Save it as 'CSV UTF-8'") from error


def lines_of(name: str, texts: Iterator[str]) -> Iterator[list[str]]:
    """Give the lines that each piece of text completes. Raises RecordingError if it is no text."""
    unfinished = ""
    for text in texts:
        *lines, unfinished = (unfinished + text).split("\n")
        if "\0" in text or len(unfinished) > MAX_LINE_CHARACTERS:
            raise RecordingError(
                f"{name} is not a table in text, with lines under {MAX_LINE_CHARACTERS} "
                "characters. Save it as 'CSV UTF-8'"
            )
        if lines:
            yield lines
    if unfinished:
        yield [unfinished]
