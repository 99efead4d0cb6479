"""The files of one recording, and how they are opened."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from wearlet_edge.errors import RecordingError
from wearlet_edge.files.delimited import DelimitedTable
from wearlet_edge.files.folders import find_label_file, signal_files
from wearlet_edge.files.formats import as_text, open_table, unzipped
from wearlet_edge.files.intervals import read_intervals
from wearlet_edge.files.recording import Recording
from wearlet_edge.files.table import ReadOptions, Table, bare_name
from wearlet_edge.files.text_input import TextInput
from wearlet_edge.names import canonical
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.labels import Intervals

# An error also says why this many of a folder's files were skipped.
_LISTED_SKIPPED_FILES = 3


class OpenedTables(NamedTuple):
    """Each table after the user's name for it, and why other files of a folder were skipped."""

    tables: list[tuple[str, Table]]
    skip_reasons: list[str]


@dataclass(frozen=True)
class RecordingFiles:
    """Where one recording lies, and what its study says of it.

    Attributes:
        files: Files, folders or zips, or rows of a longer table. Each comes after the user's name
            for its sensor (such as "wrist") or "".
        wearer: Whose it is, if that is known.
        name: What tells it from the wearer's other recordings.
        labels: The label of the whole recording, by the canonical name of each label column.
    """

    files: Sequence[tuple[str, Path | TextInput]]
    wearer: str = ""
    name: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)

    def tables(self, options: ReadOptions) -> OpenedTables:
        """Open the tables. Raises RecordingError if a named file, or all of a folder, cannot be."""
        opened = OpenedTables([], [])
        for prefix, file in self.files:
            if isinstance(file, TextInput):
                opened.tables.append((prefix, DelimitedTable(file, options)))
                continue
            path = unzipped(file)
            if not path.is_dir():
                opened.tables.append((prefix, open_table(path, options)))
                continue
            for member in signal_files(path):
                try:
                    opened.tables.append((prefix, open_table(member, options)))
                except RecordingError as error:
                    opened.skip_reasons.append(str(error))  # an export also holds metadata and tags
        if not opened.tables:
            raise RecordingError(
                next(iter(opened.skip_reasons), f"{self.files[0][1]} holds no recording")
            )
        return opened

    def label_readings(self, options: ReadOptions) -> list[Intervals]:
        """Return the labels from outside the tables, as `read_intervals` does; perhaps none."""
        _, first = self.files[0]
        if label := self.labels.get(canonical(options.label_column)):
            if options.labels:
                raise RecordingError(f"{self.name} is labelled by its study, so leave out --labels")
            return [Intervals.throughout(label)]
        if options.labels:
            return read_intervals(as_text(Path(options.labels)), options)
        beside = find_label_file(unzipped(first)) if isinstance(first, Path) else None
        return read_intervals(as_text(beside), options) if beside else []

    def open(self, recipe: Recipe, options: ReadOptions | None = None) -> Recording:
        """Open the recording, with the label file that `options` names or that lies beside it.

        Raises:
            RecordingError: A file cannot be read, or the recipe's channels cannot be found.
        """
        options = replace(options or ReadOptions(), label_column=recipe.label_column)
        tables, skip_reasons = self.tables(options)
        readings = self.label_readings(options)
        try:
            recording = Recording(recipe, tables, *readings)
        except RecordingError as error:
            reasons = [str(error), *skip_reasons[:_LISTED_SKIPPED_FILES]]
            raise RecordingError("; also ".join(reasons)) from None
        refuse_idle_mapping(options, [table for _, table in tables])
        return recording


def open_recording(path: Path, recipe: Recipe, options: ReadOptions | None = None) -> Recording:
    """Open a file, or a folder or zip with a file for each sensor. See `RecordingFiles.open`."""
    return RecordingFiles([("", path)]).open(recipe, options)


def refuse_idle_mapping(options: ReadOptions, tables: Sequence[Table]) -> None:
    """Raise RecordingError for a mistyped name, which would leave the wrong column in use."""
    if not isinstance(options.columns, Mapping):
        return
    present = {bare_name(column.name) for table in tables for column in table.columns}
    # Recordings without labels may be read with the same options as those with them.
    present.add(bare_name(options.label_column))
    for ours, theirs in options.columns.items():
        if bare_name(ours) not in present:
            raise RecordingError(
                f"{tables[0].name} has no column '{theirs}', which --columns names"
            )
