"""What the exports of known apps and devices leave unsaid, or say only in their titles."""

import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple


class App(NamedTuple):
    """One kind of export. Each pattern is searched for in the file's first lines.

    Attributes:
        recognised_by: A pattern that only this export has.
        file_name: A pattern that the file's name must begin with, too.
        columns: For each of its columns, as a pattern, what we call it and its unit.
        header: The columns, for a file that names none.
        sole_column: What the file holds, if each of its rows is just one number.
        refusal: A pattern that shows the file to be of no use, and the reason.
        unit: Captures the unit of that column.
        rate_hz: Captures the sampling rate.
        start: Together, these capture the date and time of the first row.
        day_first: A pattern that shows the dates to have the day first.
        month_first: The same for the month.
        stamps_on_arrival: Its times say when packets arrived, so the stated rate spaces the rows.
        dated_by: The column that gives the date, where the time column has a clock of its own.
    """

    recognised_by: str
    file_name: str = ""
    columns: Mapping[str, str] = MappingProxyType({})
    header: tuple[str, ...] = ()
    sole_column: str = ""
    refusal: tuple[str, str] = ("", "")
    unit: str = ""
    rate_hz: str = ""
    start: tuple[str, ...] = ()
    day_first: str = ""
    month_first: str = ""
    stamps_on_arrival: bool = False
    dated_by: str = ""


_SENSOR_LOGGER = r"\bseconds_elapsed\W+z\W+y\W+x\b"

APPS = {
    "ActiLife": App(
        recognised_by=r"Data File Created By ActiGraph|Epoch Period \(hh:mm:ss\)",
        columns={r"Accelerometer ([XYZ])": r"acc_\1 (g)"},
        header=("acc_x (g)", "acc_y (g)", "acc_z (g)"),
        refusal=(
            r"Epoch Period \S+ [0:]*[1-9]",
            "holds ActiGraph activity counts per epoch, not raw signal. Export the raw "
            "acceleration from ActiLife",
        ),
        rate_hz=r" at (\d+) Hz",
        start=(r"Start Date ([\d/.-]+)", r"Start Time ([\d:]+)"),
        day_first=r"date format d",
        month_first=r"date format M",
    ),
    "Apple Watch ECG": App(
        recognised_by=r"(?is)\bWatch\d+,\d.*\d hertz",
        sole_column="ecg",
        unit=r"\b([µμum]V)\b",
        rate_hz=r"(?i)(\d+(?:[.,]\d+)?) hertz",
        start=(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d [+-]\d{4})",),
    ),
    "OpenBCI": App(
        recognised_by=r"%OpenBCI",
        columns={r"EXG Channel (\d+)": r"exg_\1 (uV)"},
        rate_hz=r"Sample Rate = ([\d.]+) Hz",
        stamps_on_arrival=True,
    ),
    "Physics Toolbox": App(
        recognised_by=r"\bgFx\W+gFy\W+gFz\b",
        columns={r"gF([xyz])": r"acc_\1 (g)", r"w([xyz])": r"gyro_\1 (rad/s)"},
    ),
    "Polar Sensor Logger": App(
        recognised_by=r"(?i)Phone timestamp\W+sensor timestamp", dated_by="Phone timestamp"
    ),
    "Sensor Logger, with gravity": App(
        _SENSOR_LOGGER, "TotalAcceleration", columns={r"([xyz])": r"acc_\1 (m/s^2)"}
    ),
    # It goes by the name of its file, and so gives way to the one with gravity.
    "Sensor Logger, without gravity": App(
        _SENSOR_LOGGER, r"Accelerometer\b", columns={r"([xyz])": r"\1 (m/s^2)"}
    ),
    "Sensor Logger's gyroscope": App(
        _SENSOR_LOGGER, r"Gyroscope\b", columns={r"([xyz])": r"gyro_\1 (rad/s)"}
    ),
}
NO_APP = App(recognised_by="")


def app_of(file_name: str, title: str) -> App:
    """Return the app that wrote a file that begins with this text, or else `NO_APP`."""
    for app in APPS.values():
        if re.match(app.file_name, file_name, re.I) and re.search(app.recognised_by, title):
            return app
    return NO_APP


def stated(pattern: str, title: str) -> str:
    """Return what a pattern captures, or else matches, in a title; empty if there is nothing."""
    found = re.search(pattern, title) if pattern else None
    return found[found.lastindex or 0] if found else ""
