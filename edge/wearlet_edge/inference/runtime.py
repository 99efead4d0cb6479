"""A bundle, ready to run on one engine."""

import os

import numpy as np

from wearlet_calibrate.head import Head, Outcome
from wearlet_edge.bundle import Bundle, digest
from wearlet_edge.inference.beat_stream import BeatStream
from wearlet_edge.inference.decisions import Decisions, apply_in_order, smoothed, sound_streaks
from wearlet_edge.inference.embedded import Embedded
from wearlet_edge.inference.encoder import Encoder
from wearlet_edge.inference.hop_stream import HopStream
from wearlet_edge.inference.stream import Stream, StreamParts
from wearlet_edge.signal.labels import Segment
from wearlet_edge.signal.samples import QualityReport, Signal
from wearlet_edge.signal.scale import check_scale
from wearlet_edge.signal.windows import cut_windows

# A long signal is decided in parts of this many windows, which stay in cache, on every core.
PART_WINDOWS = 2048


class Runtime:
    """Knows nothing of wearers or sources: it is given heads and signal."""

    def __init__(self, bundle: Bundle, engine: str | None = None) -> None:
        self.bundle = bundle
        self.manifest = bundle.manifest
        self.recipe = bundle.manifest.recipe
        self.variant = bundle.choose(engine)
        self.population = bundle.populations[0]
        self.head = self.population.head()
        graph = bundle.graphs[self.variant.file]
        self.encoder = Encoder(self.variant.engine, graph, self.manifest.encoder)
        self.spread = np.array(self.manifest.profile.spread, np.float32)
        # A personal head holds for one encoder and one population, and for no other.
        parts = self.manifest.encoder_id.encode(), self.head.matrix.astype(np.float16).tobytes()
        self.key = digest(b"".join(parts) + repr(self.population.tuning).encode())

    def stream(self, head: Head, source: str, report: QualityReport | None = None) -> Stream:
        """Return a new stream."""
        parts = StreamParts(self.manifest, self.encoder, head, source, report or QualityReport())
        return BeatStream(parts) if self.recipe.trigger == "beat" else HopStream(parts)

    def embed(self, segment: Segment, *, labelled_beats: bool = False) -> Embedded:
        """Cut a segment into windows and embed them."""
        windows = cut_windows(self.recipe, segment, self.spread, labelled_beats=labelled_beats)
        return Embedded(windows, self.encoder.embed(windows.signal))

    def decide(self, head: Head, values: Signal, start_s: float = 0.0) -> Decisions:
        """Decide a whole unbroken signal at once, as a stream would piece by piece."""
        from concurrent.futures import ThreadPoolExecutor

        check_scale(self.recipe, "the samples", self.manifest.profile, [values])
        windows = cut_windows(self.recipe, Segment.unlabelled(start_s, values), self.spread)
        streaks, smoothing = sound_streaks(windows.bad), self.manifest.smoothing

        every = self.manifest.encoder.half_window_hops

        def decide_part(first: int) -> Outcome:
            judged = max(first - every, 0)
            start = max(judged - smoothing + 1, 0) * windows.hop
            end = (first + PART_WINDOWS - 1) * windows.hop + self.recipe.window
            own = streaks[judged : first + PART_WINDOWS]
            embeddings = smoothed(self.encoder.embed(windows.signal[start:end]), own, smoothing)
            outcome = apply_in_order(head, embeddings, own, every)
            return Outcome._make(column[first - judged :] for column in outcome)

        firsts = range(0, max(len(streaks), 1), PART_WINDOWS)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            parts = list(pool.map(decide_part, firsts))
        outcome = Outcome(*map(np.concatenate, zip(*parts, strict=True)))
        return Decisions(windows.time_s, head.classes, outcome, windows.bad)
