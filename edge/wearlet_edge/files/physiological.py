"""WFDB records and EDF and BDF files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from wearlet_edge.errors import RecordingError, import_extra
from wearlet_edge.files.table import (
    PIECE_ROWS,
    Column,
    Piece,
    ReadOptions,
    Table,
    library_errors,
    refuse_above,
    refuse_rate,
    rename_columns,
)
from wearlet_edge.signal.labels import Intervals
from wearlet_edge.signal.samples import Samples

# The five beat classes of ANSI/AAMI EC57, from PhysioNet's annotation codes.
BEAT_CLASSES = {
    **dict.fromkeys("NLRej", "normal"),
    **dict.fromkeys("AaJS", "supraventricular"),
    **dict.fromkeys("VE", "ventricular"),
    **dict.fromkeys("F", "fusion"),
    **dict.fromkeys("/fQ", "unclassified"),
}
# Each read opens the record again, so its pieces are larger than those of other formats.
_WFDB_PIECE_ROWS = 8 * PIECE_ROWS
# edfio reads a BDF file whole, into several times its size.
MAX_BDF_BYTES = 1 << 30


class WfdbTable(Table):
    """A `Table` in a WFDB record, named by its .hea file and timed from its start.

    Raises:
        RecordingError: The record cannot be read.
        WearletError: The `wfdb` extra is not installed.
    """

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.name = str(path)
        self.clock = "the stated rate, from the start"
        self._path = path
        self._wfdb = import_extra("wfdb", "wfdb")
        self._record = path.resolve()
        with library_errors(path):
            length = self._wfdb.read_header(self._record).n_frames
            # One frame shows the signals. If the header has no length, only reading it all tells.
            stop = 1 if length else length
            first = self._wfdb.read_record(self._record, layout="expanded", stop=stop)
            metadata, self._samples_per_frame = first.metadata, first.signals.samples_per_frame
            self._rate_hz = float(options.rate_hz or metadata.fs)
            self._length = int(length or metadata.n_frames)
            columns = [Column(signal.name or "", signal.units) for signal in metadata.signals]
        self.columns = rename_columns(columns, options, self.name)

    def clock_of(self, column: int) -> object:
        """Return the signal's samples per frame, since each may have its own rate."""
        return self._samples_per_frame[column]

    def read(self, columns: Sequence[int], with_labels: bool) -> Iterator[Piece]:
        """Yield the rows of `columns` in pieces. See `Table.read`."""
        for start in range(0, self._length, _WFDB_PIECE_ROWS):
            end = min(start + _WFDB_PIECE_ROWS, self._length)
            with library_errors(self._path):
                record = self._wfdb.read_record(
                    self._record, layout="expanded", start=start, stop=end, channels=list(columns)
                )
            per_frame = self._samples_per_frame[columns[0]]
            time_s = np.arange(start * per_frame, end * per_frame) / (self._rate_hz * per_frame)
            yield Piece(Samples(time_s, np.stack(record.signals.values, axis=1, dtype=np.float32)))

    def annotations(self) -> Intervals | None:
        """Return each beat in the .atr file as an interval of no length, named by its class."""
        if not self._path.with_suffix(".atr").exists():
            return None
        with library_errors(self._path.with_suffix(".atr")):
            marks = self._wfdb.read_annotations(self._record.with_suffix(".atr"))
        beats = [index for index, code in enumerate(marks.symbol) if code in BEAT_CLASSES]
        # Half a sample early, so that rounding up to the grid gives the beat's own sample.
        time_s = (marks.sample[beats] - 0.5) / self._rate_hz
        return Intervals(time_s, time_s, [BEAT_CLASSES[marks.symbol[index]] for index in beats])


class EdfTable(Table):
    """A `Table` in an EDF, EDF+ or BDF file, timed from its start.

    Raises:
        RecordingError: The file cannot be read, or is discontinuous.
    """

    def __init__(self, path: Path, options: ReadOptions) -> None:
        import edfio

        self.name = str(path)
        self.clock = "the stated rate, from the start"
        self._path = path
        refuse_rate(path, options)
        self._edf: edfio.Edf | edfio.Bdf
        with library_errors(path):
            if path.suffix.lower() == ".edf":
                self._edf = edfio.read_edf(path, lazy_load_data=True, header_encoding="latin-1")
            else:
                refuse_above(path, MAX_BDF_BYTES)
                self._edf = edfio.read_bdf(path, header_encoding="latin-1")
            if not self._edf.is_continuous:
                raise RecordingError(f"{path} is discontinuous EDF+D. Convert it to EDF+C")
            columns = [
                Column(signal.label, signal.physical_dimension or None)
                for signal in self._edf.signals
            ]
        self.columns = rename_columns(columns, options, self.name)

    def clock_of(self, column: int) -> object:
        """Return the signal's sampling rate, since each may have its own."""
        return self._edf.signals[column].sampling_frequency

    def read(self, columns: Sequence[int], with_labels: bool) -> Iterator[Piece]:
        """Yield the rows of `columns` in pieces. See `Table.read`."""
        signals = [self._edf.signals[column] for column in columns]
        rate_hz = signals[0].sampling_frequency
        length = self._edf.num_data_records * signals[0].samples_per_data_record
        for start in range(0, length, PIECE_ROWS):
            end = min(start + PIECE_ROWS, length)
            start_s = start / rate_hz
            end_s = min(end / rate_hz, self._edf.duration)
            with library_errors(self._path):
                slices = [signal.get_data_slice(start_s, end_s) for signal in signals]
                values = np.stack(slices, axis=1)
            yield Piece(Samples(np.arange(start, end) / rate_hz, values.astype(np.float32)))

    def annotations(self) -> Intervals | None:
        """Return the annotations that have a duration."""
        with library_errors(self._path):
            marks = [mark for mark in self._edf.annotations if mark.duration]
        if not marks:
            return None
        start_s = np.array([mark.onset for mark in marks])
        end_s = start_s + [mark.duration for mark in marks]
        return Intervals(start_s, end_s, [mark.text for mark in marks])
