"""Spreadsheets, Parquet files and Edge Impulse's JSON, as text for the one general reader."""

import io
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import msgspec
from msgspec import Struct

from wearlet_edge.errors import RecordingError, import_extra
from wearlet_edge.files.table import library_errors, refuse_above
from wearlet_edge.files.text_input import TextInput, lines_of

ROWS_PER_PIECE = 8192
# These two are read whole.
MAX_WORKBOOK_BYTES = 200 << 20
MAX_JSON_BYTES = 100 << 20


def _cell_text(cell: object) -> str:
    return " ".join(str(cell).split())


def _tab_separated(rows: Iterable[Iterable[object]]) -> Iterator[list[str]]:
    lines = ("\t".join(map(_cell_text, row)) for row in rows)
    while piece := list(islice(lines, ROWS_PER_PIECE)):
        yield piece


def workbook_text(path: Path) -> TextInput:
    """Return a workbook's one sheet that has rows. Raises RecordingError if several have."""
    calamine = import_extra("python_calamine", "tables")
    refuse_above(path, MAX_WORKBOOK_BYTES)
    with library_errors(path), path.open("rb") as file:
        workbook = calamine.CalamineWorkbook.from_filelike(file)
        sheets = [
            workbook.get_sheet_by_name(name, load_merged_cells=False)
            for name in workbook.sheet_names
        ]
    filled = [sheet for sheet in sheets if sheet.height]
    if len(filled) != 1:
        names = ", ".join(sheet.name for sheet in filled) or "none"
        raise RecordingError(f"{path} needs just one sheet with rows, but has: {names}")
    return TextInput(str(path), lambda: _tab_separated(filled[0].iter_rows()))


def parquet_text(path: Path) -> TextInput:
    """Return a Parquet file's rows, which are read a batch at a time."""
    parquet, arrow_csv = (import_extra(f"pyarrow.{name}", "tables") for name in ("parquet", "csv"))

    def texts() -> Iterator[str]:
        with library_errors(path), path.open("rb") as file:
            batches = parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            for number, batch in enumerate(batches.iter_batches(ROWS_PER_PIECE)):
                text = io.BytesIO()
                options = arrow_csv.WriteOptions(include_header=number == 0, delimiter="\t")
                arrow_csv.write_csv(batch, text, options)
                yield text.getvalue().decode()

    return TextInput(str(path), lambda: lines_of(str(path), texts()))


class _Sensor(Struct):
    name: str
    units: str = ""


class _Payload(Struct):
    interval_ms: float
    sensors: list[_Sensor]
    values: list[list[float] | float]


class _Acquisition(Struct):
    payload: _Payload


def edge_impulse_text(path: Path) -> TextInput:
    """Return a sample in Edge Impulse's data acquisition format. Raises RecordingError."""
    refuse_above(path, MAX_JSON_BYTES)
    try:
        payload = msgspec.json.decode(path.read_bytes(), type=_Acquisition).payload
    except msgspec.MsgspecError as error:
        raise RecordingError(
            f"{path} is not in Edge Impulse's format ({error}), which is the only JSON that "
            "wearlet reads. Export it as CSV"
        ) from error

    def rows() -> Iterator[Iterable[object]]:
        headings = [
            sensor.name if sensor.units in ("", "N/A") else f"{sensor.name} ({sensor.units})"
            for sensor in payload.sensors
        ]
        yield ["time (ms)", *headings]
        for number, values in enumerate(payload.values):
            yield [
                number * payload.interval_ms,
                *(values if isinstance(values, list) else [values]),
            ]

    return TextInput(str(path), lambda: _tab_separated(rows()))
