"""Draw signal and labels in a terminal, over a common axis of time."""

import numpy as np

from wearlet_edge.signal.labels import Intervals
from wearlet_edge.signal.samples import Times
from wearlet_edge.studies.scan import Scan

WIDTH = 60
LINES_PER_CHANNEL = 2
_BLANK_BRAILLE = 0x2800
# The bit of each dot in a Braille character, as [row from the top, column].
_DOT_BITS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])


def time_edges(start_s: float, end_s: float, count: int) -> Times:
    """Cut a span of time into equal parts, and return their edges."""
    return np.linspace(start_s, end_s, count + 1)


def channel_lines(scan: Scan, column: int, start_s: float, end_s: float) -> list[str]:
    """Return lines that show the range of a column's values at each moment. A gap stays empty."""
    outline, dot_rows, dot_columns = scan.outline, 4 * LINES_PER_CHANNEL, 2 * WIDTH
    low, high = outline.low[:, column], outline.high[:, column]
    filled = np.flatnonzero(~np.isnan(low))
    dots = np.zeros((dot_rows, dot_columns), bool)
    if len(filled):
        top, span = high[filled].max(), high[filled].max() - low[filled].min()
        middles_s = scan.start_s + (filled + 0.5) * outline.bin_s
        places = np.digitize(middles_s, time_edges(start_s, end_s, dot_columns)[1:-1])
        for place, own_low, own_high in zip(places, low[filled], high[filled], strict=True):
            first, last = (
                round((dot_rows - 1) * (top - own) / (span or 1)) for own in (own_high, own_low)
            )
            dots[first : last + 1, place] = True
    cells = dots.reshape(LINES_PER_CHANNEL, 4, WIDTH, 2).transpose(0, 2, 1, 3)
    codes = _BLANK_BRAILLE + (cells * _DOT_BITS).sum(axis=(2, 3))
    return ["".join(map(chr, line)) for line in codes]


def label_line(labels: Intervals, marks: dict[str, str], start_s: float, end_s: float) -> str:
    """Return a line with the mark of the label at each moment, given the marks by folded label."""
    line = np.full(WIDTH, " ")
    edges_s = time_edges(start_s, end_s, WIDTH)
    middles_s = (edges_s[1:] + edges_s[:-1]) / 2
    for own_start_s, own_end_s, label in zip(
        labels.start_s, labels.end_s, labels.labels, strict=True
    ):
        line[(own_start_s <= middles_s) & (middles_s < own_end_s)] = marks.get(
            label.casefold(), "?"
        )
    return "".join(line)
