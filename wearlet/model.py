"""A bundle on the gateway: run it, and fit it to a wearer."""

import copy
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from wearlet_calibrate.drift import DRIFT_ADVICE
from wearlet_calibrate.head import Head
from wearlet_edge.errors import RecordingError
from wearlet_edge.model.bouts.bout import Bout
from wearlet_edge.model.bouts.stage import BoutStage
from wearlet_edge.model.bundle import Bundle, read_bundle
from wearlet_edge.model.decider import NamedHead
from wearlet_edge.model.decisions import Decision, Decisions
from wearlet_edge.model.explain import Explainer, Explanation
from wearlet_edge.model.moments import MomentPicker
from wearlet_edge.model.pipeline import RECENT_S, BoutSink, Pipeline
from wearlet_edge.model.runtime import Runtime
from wearlet_edge.model.stream import Stream
from wearlet_edge.model.variants import stored_default
from wearlet_edge.signal.labels import Segment, clean_label
from wearlet_edge.signal.path import as_signal
from wearlet_edge.sources import Arrays, Named, Source
from wearlet_edge.sources.contract import NamedSegments, SignalSource
from wearlet_edge.wearers.calibration import Calibration
from wearlet_edge.wearers.cutting import labelled_as, labelled_by_file_name
from wearlet_edge.wearers.database import home_folder
from wearlet_edge.wearers.guided import Guide, guided_calibration, take_seconds
from wearlet_edge.wearers.personal import Personaliser
from wearlet_edge.wearers.sensors import WearerSensors
from wearlet_edge.wearers.store import WearerStore

Input = Named | Source | Arrays

log = logging.getLogger("wearlet")


def load(path: Path | str, engine: str | None = None, *, home: Path | str | None = None) -> "Model":
    """Open a bundle.

    Args:
        path: The `.wearlet` file.
        engine: `litert` or `onnxruntime`, optionally with `-int8` or `-float`. Without it, the
            fastest variant that is installed and agrees with torch.
        home: The folder of the wearer database, in place of WEARLET_HOME.

    Raises:
        WearletError: The file is damaged or too new, or no engine here can run it.
    """
    return Model(read_bundle(Path(path)), engine, home=home)


def _described(source: Input) -> Source | Arrays:
    return source if isinstance(source, Source | Arrays) else Source(source)


class Model:
    """A loaded bundle. Its methods raise WearletError for bad input.

    Without a `wearer`, a method uses the population's head. An unknown wearer is an error, except
    in the methods that calibrate, which create them. A `source` is a file, `-`, `ble:NAME`,
    `lsl:NAME`, `sim:FILE`, a `Source` or `Arrays`.

    Attributes:
        recipe: The channels, rate and window that it listens to.
        classes: The population's classes; none if it estimates a value, or has yet to be taught.
        engine: The variant in use, such as `litert-int8`.
    """

    def __init__(
        self, bundle: Bundle, engine: str | None = None, *, home: Path | str | None = None
    ) -> None:
        self._store = WearerStore(home)
        self._stand_for(Runtime(bundle, engine or stored_default(home_folder(home), bundle)))

    def _stand_for(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.recipe = runtime.recipe
        self.classes = runtime.population.classes
        self.engine = runtime.variant.name

    def describe(self) -> dict[str, Any]:
        """Return the manifest as plain data, with the variant in use and the head's settings."""
        described: dict[str, Any] = msgspec.to_builtins(self.runtime.manifest)
        tuning = msgspec.to_builtins(self.runtime.population.tuning)
        return described | {"engine": self.engine, "classes": list(self.classes), "tuning": tuning}

    def output(self, name: str) -> "Model":
        """Return one of several outputs as a model of its own, to calibrate, run or explain alone."""
        outputs = {runtime.recipe.label_column: runtime for runtime in self.runtime.outputs}
        if name not in outputs:
            raise RecordingError(f"this model has no output '{name}', only {', '.join(outputs)}")
        model = copy.copy(self)
        model._stand_for(outputs[name])
        return model

    def personaliser(self, wearer: str) -> Personaliser:
        """Return what reads and changes this wearer's head."""
        return Personaliser(self.runtime, self._store, wearer)

    def head(self, wearer: str | None = None) -> Head:
        """Return the head that decides the first output for a wearer."""
        return self._heads(wearer)[0].head

    def _heads(self, wearer: str | None) -> list[NamedHead]:
        population_heads = self.runtime.population_heads()
        heads = population_heads if wearer is None else self.personaliser(wearer).heads()
        if not heads[0].head.is_taught:
            whom = f"'{wearer}' has taught it nothing yet" if wearer else "no wearer is named"
            raise RecordingError(
                f"this model knows only what a wearer teaches it, and {whom}. Teach it with "
                "`wearlet calibrate`, and give the same --wearer"
            )
        if wearer is not None and heads == population_heads:
            message = "%s has no calibration for '%s'; using the population's head"
            log.warning(message, wearer, self.recipe.name)
        return heads

    def stream(self, wearer: str | None = None, *, bouts: bool = False) -> Stream:
        """Return a stream to push samples into, for a transport of your own.

        With `bouts`, it also has `ended_bouts` and `current_bout`.
        """
        return Stream(
            self.runtime, self._heads(wearer), self._bout_stage(wearer) if bouts else None
        )

    def _bout_stage(self, wearer: str | None) -> BoutStage:
        if self.recipe.output != "class":
            raise RecordingError("this model estimates a value, so it has no bouts")
        settings = None if wearer is None else self.personaliser(wearer).bout_settings()
        return self.runtime.bout_stage(settings)

    def decide(self, samples: ArrayLike, wearer: str | None = None) -> Decisions:
        """Decide a whole recording that is in memory, on every core.

        `samples` is [time, channel] in the recipe's order, units and rate, without gaps.
        """
        values = as_signal(samples, self.recipe)
        if not np.isfinite(values).all():
            raise RecordingError("the samples have gaps (NaN): give them to run(), as Arrays")
        return self.stream(wearer).decide_whole(values)

    def run(self, source: Input, wearer: str | None = None) -> Iterator[Decision]:
        """Give the decisions for a recording, or for a sensor until the caller stops."""
        return chain.from_iterable(self.run_in_batches(source, wearer))

    def run_in_batches(
        self,
        source: Input,
        wearer: str | None = None,
        *,
        at_once: Callable[[Sequence[Decision]], bool] | None = None,
    ) -> Iterator[Sequence[Decision]]:
        """As `run`, but in the batches in which decisions become known.

        A live batch is first offered to `at_once` on the sensors' thread, which spares a wake-up.
        That must never block, and returns whether it took the batch.
        """
        opened, pipeline = self._opened(source, wearer)
        return self._to_the_end(opened, pipeline, opened.process(pipeline, at_once))

    def bouts(self, source: Input, wearer: str | None = None) -> Iterator[Bout]:
        """Give each set, gesture or stretch of a class as it ends, with its repetitions.

        When Ctrl-C stops a sensor, the bout under way is given first.
        """
        stage = self._bout_stage(wearer)
        opened, pipeline = self._opened(source, wearer, stage)
        return self._bouts_to_the_end(opened, pipeline, stage)

    def _opened(
        self, source: Input, wearer: str | None, bouts: BoutStage | None = None
    ) -> tuple[SignalSource, Pipeline]:
        def warn_of_drift() -> None:
            log.warning("The signal has drifted from %s's calibration. %s", wearer, DRIFT_ADVICE)

        heads = self._heads(wearer)
        opened = _described(source).open(self.recipe, self._own_sensors(wearer))
        # Between sets, it is ordinary for most decisions to be unsure.
        on_drift = warn_of_drift if wearer and not bouts else None
        return opened, Pipeline(self.runtime, heads, opened, on_drift, bouts=bouts)

    def _bouts_to_the_end(
        self, source: SignalSource, pipeline: Pipeline, stage: BoutStage
    ) -> Iterator[Bout]:
        sink = BoutSink(pipeline, stage)
        try:
            for batch in source.process(sink):
                yield from batch
        except KeyboardInterrupt:
            if source.is_live:
                stage.finish()
                yield from sink.feed([])
            raise
        pipeline.finish()
        yield from sink.feed([])
        self._report(source, pipeline)

    def _to_the_end(
        self, source: SignalSource, pipeline: Pipeline, batches: Iterator[Sequence[Decision]]
    ) -> Iterator[Sequence[Decision]]:
        yield from batches
        yield pipeline.finish()
        self._report(source, pipeline)

    def _report(self, source: SignalSource, pipeline: Pipeline) -> None:
        findings = "; ".join(source.report.findings())
        if not pipeline.decided:
            problem = (
                f"{source.name} is too short: it has no {self.recipe.window_s:g} s without a gap"
            )
            raise RecordingError(f"{problem} ({findings})" if findings else problem)
        if findings:
            log.warning("%s: %s", source.name, findings)

    def _own_sensors(self, wearer: str | None) -> WearerSensors | None:
        return None if wearer is None else WearerSensors(self._store, wearer)

    def _takes(self, source: Input, wearer: str, last_s: float | None) -> list[NamedSegments]:
        profile = self.runtime.manifest.profile
        takes = _described(source).takes(self.recipe, profile, wearer, last_s or math.inf)
        if last_s is None:
            return takes
        if len(takes) > 1:
            raise RecordingError("--last is for one recording, but this source holds several")
        file_name, segments = takes[0]
        end = len(segments[-1].values)
        start = max(end - round(last_s * self.recipe.rate_hz), 0)
        return [NamedSegments(file_name, [segments[-1].cut(start, end, self.recipe.rate_hz)])]

    def _last_segments(self, source: Input, wearer: str, last_s: float | None) -> list[Segment]:
        return [
            segment for take in self._takes(source, wearer, last_s) for segment in take.segments
        ]

    def calibrate(
        self,
        source: Input,
        wearer: str,
        *,
        label: str | None = None,
        last_s: float | None = None,
        insist: bool = False,
    ) -> Calibration:
        """Fit a wearer's head to a labelled recording, in addition to what is stored of them.

        Args:
            source: A recording, a folder of takes, or a study that has this wearer in it.
            wearer: Whose it is.
            label: The class or the value of the whole recording, in place of its own labels.
            last_s: Use only this many seconds from its end.
            insist: Learn the takes whatever the guard makes of them.
        """
        if label is not None and isinstance(source, Source) and source.options.labels:
            raise RecordingError("--label replaces the labels of --labels, so give only one")
        takes = self._takes(source, wearer, last_s)
        if label is None:
            segments = labelled_by_file_name(takes, self.classes)
        else:
            cleaned = clean_label(label)
            segments = [labelled_as(own, cleaned) for take in takes for own in take.segments]
        return self.personaliser(wearer).calibrate(segments, insist=insist)

    def calibrate_guided(
        self,
        source: Named | Source,
        wearer: str,
        guide: Guide,
        *,
        classes: Sequence[str] = (),
        seconds: float | None = None,
    ) -> Calibration:
        """Record a take of each class from a sensor, and learn them.

        Args:
            source: The sensor.
            wearer: Who wears it.
            guide: What prompts the wearer.
            classes: The classes to prompt for, known or new; by default all that the model knows.
            seconds: The length of each take.
        """
        if not classes and self.runtime.population.is_blank:
            raise RecordingError("name what to teach, as in --classes squat,jump,rest")
        labels = [clean_label(name) for name in classes or self.classes]
        if not (self.runtime.windower.is_periodic and labels and all(labels)):
            raise RecordingError("this model needs a labelled file, or the true value as the class")
        described = source if isinstance(source, Source) else Source(source)
        live = described.open_live(self.recipe, self._own_sensors(wearer))
        seconds = max(seconds or take_seconds(self.recipe.window_s), self.recipe.window_s)
        return guided_calibration(self.personaliser(wearer), live, labels, seconds, guide)

    def adapt(self, source: Input, wearer: str, *, last_s: float | None = None) -> Calibration:
        """Learn on from a recording without labels, or its last seconds, on top of any takes."""
        return self.personaliser(wearer).adapt(self._last_segments(source, wearer, last_s))

    def mark_as_other(
        self, source: Input, wearer: str, *, last_s: float | None = None
    ) -> Calibration:
        """Learn that a recording, or its last seconds, is none of the classes."""
        return self.personaliser(wearer).mark_as_other(self._last_segments(source, wearer, last_s))

    def correct(
        self, stream: Stream, wearer: str, label: str | None, seconds: float = 10.0
    ) -> Calibration:
        """Learn that a stream's last `seconds` were `label`, or with None that they were no class.

        The stream decides so at once.
        """
        if not 0 < seconds <= RECENT_S:
            raise RecordingError(f"a correction reaches back at most {RECENT_S:g} s")
        personaliser = self.personaliser(wearer)
        result = personaliser.correct(stream.pipeline.last(seconds), label)
        corrected = NamedHead(self.recipe.label_column, personaliser.head())
        outputs = stream.pipeline.outputs
        stream.pipeline.use([corrected if own.name == corrected.name else own for own in outputs])
        return result

    def explain(
        self, source: Input, wearer: str | None = None, *, time_s: float | None = None
    ) -> Explanation:
        """Explain a recording's decision at `time_s`, or its last."""
        return self.explainer(source, wearer, time_s=time_s).explanation()

    def channel_importance(
        self, source: Input, wearer: str | None = None
    ) -> dict[str, dict[str, float]]:
        """Return, for each class decided in a recording, each channel's share in those decisions."""
        return self.explainer(source, wearer).channel_importance()

    def explainer(
        self, source: Input, wearer: str | None = None, *, time_s: float | None = None
    ) -> Explainer:
        """Go through a recording once, for both `explain` and `channel_importance`."""
        heads, picker = self._heads(wearer), MomentPicker(self.runtime, time_s)
        opened = _described(source).open_recorded(self.recipe)
        pipeline = Pipeline(self.runtime, heads, opened, moments=picker)
        for _ in opened.process(pipeline):
            pass
        pipeline.finish()
        examples = [] if wearer is None else self.personaliser(wearer).examples()
        return Explainer(self.runtime, heads[0].head, picker, examples)
