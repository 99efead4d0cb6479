"""The file formats, by suffix."""

import zipfile
from collections.abc import Callable
from pathlib import Path

from wearlet_edge.errors import RecordingError
from wearlet_edge.files.containers import edge_impulse_text, parquet_text, workbook_text
from wearlet_edge.files.delimited import DelimitedTable
from wearlet_edge.files.loggers import logger_table
from wearlet_edge.files.physiological import EdfTable, WfdbTable
from wearlet_edge.files.table import ReadOptions, Table, library_errors
from wearlet_edge.files.text_input import Location, TextInput, text_input

_AS_TEXT: dict[str, Callable[[Path], TextInput]] = {
    ".xlsx": workbook_text,
    ".xls": workbook_text,
    ".ods": workbook_text,
    ".parquet": parquet_text,
    ".json": edge_impulse_text,
}
_SIGNAL_TABLES: dict[str, Callable[[Path, ReadOptions], Table]] = {
    ".hea": WfdbTable,
    ".edf": EdfTable,
    ".bdf": EdfTable,
    ".cwa": logger_table,
    ".gt3x": logger_table,
    ".bin": logger_table,
}
# Each with what it is, and the way out.
_NOT_READ = {
    ".agd": ("ActiGraph activity counts", "Export the raw acceleration as CSV with ActiLife"),
    ".fit": ("a FIT file", "Convert it with Garmin's FitCSVTool, and keep a column per channel"),
    ".mat": ("a MATLAB file", "Save its signal with writetable"),
    ".xdf": ("a Lab Streaming Layer recording", "Load it with pyxdf, and pass wearlet.Arrays"),
    ".h5": ("an HDF5 file", "Load it with h5py, and pass wearlet.Arrays"),
    ".npy": ("a NumPy array", "Load it with NumPy, and pass wearlet.Arrays"),
    ".npz": ("a NumPy archive", "Load it with NumPy, and pass wearlet.Arrays"),
    ".numbers": ("a Numbers document", "Export it as CSV"),
}

# A file in a folder is taken for a recording if it has one of these.
SUFFIXES = {".csv", ".tsv", ".txt", *_AS_TEXT, *_SIGNAL_TABLES}


def is_text(path: Location) -> bool:
    """Tell whether a file is of a format that `as_text` gives."""
    has_wfdb_header = isinstance(path, Path) and _wfdb_header(path) is not None
    return not has_wfdb_header and path.suffix.lower() not in {*_SIGNAL_TABLES, *_NOT_READ, ".zip"}


def _wfdb_header(path: Path) -> Path | None:
    """A WFDB record may be named without a suffix, or by its signal file."""
    if path.name and path.suffix in ("", ".dat") and path.with_suffix(".hea").is_file():
        return path.with_suffix(".hea")
    return None


def as_text(path: Location) -> TextInput:
    """Return a file's table as text. Raises RecordingError for a format that is not read."""
    suffix = path.suffix.lower()
    if suffix in _NOT_READ:
        what, way_out = _NOT_READ[suffix]
        raise RecordingError(f"{path} is {what}, which wearlet does not read. {way_out}")
    if suffix not in _AS_TEXT and suffix not in _SIGNAL_TABLES:
        return text_input(path)
    if isinstance(path, Path) and suffix in _AS_TEXT:
        return _AS_TEXT[suffix](path)
    raise RecordingError(f"{path} is not text, so it cannot be read there. Unpack or convert it")


def open_table(path: Location, options: ReadOptions) -> Table:
    """Open a file in the format that its suffix shows.

    Raises:
        RecordingError: The file cannot be read as a table of signal.
    """
    if isinstance(path, Path):
        path = _wfdb_header(path) or path
        if table := _SIGNAL_TABLES.get(path.suffix.lower()):
            return table(path, options)
    return DelimitedTable(as_text(path), options)


def unzipped(path: Path) -> Location:
    """Return a zip as the folder that it holds, and any other path as it is."""
    if path.suffix.lower() != ".zip":
        return path
    with library_errors(path):
        folder = zipfile.Path(path)
        entries = [entry for entry in folder.iterdir() if entry.name != "__MACOSX"]
    return entries[0] if len(entries) == 1 and entries[0].is_dir() else folder
