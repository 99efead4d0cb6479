"""A bundle, ready to run on one engine."""

import copy
from collections.abc import Mapping

import msgspec
import numpy as np

from wearlet_edge.digests import digest
from wearlet_edge.model.bouts.settings import BoutSettings
from wearlet_edge.model.bouts.stage import BoutStage
from wearlet_edge.model.bundle import FEATURES_FILE, Bundle
from wearlet_edge.model.decider import NamedHead
from wearlet_edge.model.embedded import Embedded
from wearlet_edge.model.encoders import open_encoder
from wearlet_edge.model.joined_encoder import JoinedEncoder
from wearlet_edge.model.variants import choose_variant
from wearlet_edge.signal.labels import Segment
from wearlet_edge.signal.windowers import windower_for

# `serve` learns on by itself if that removed this share of the training wearers' errors.
LEAST_LEARNING_GAIN = 0.05


class Runtime:
    """A bundle's windower and encoder, with one output's population. It knows no wearer or source.

    Args:
        bundle: The model.
        engine: A variant or an engine by name; without it, the fastest variant that is installed.
        output: Which of the bundle's outputs this stands for.

    Attributes:
        recipe: The recipe as that output sees it.
        head: That output's head for a wearer of whom nothing is known.
        bout_settings: What makes a bout of each of its classes, if that was measured.
        key: Changes with the encoder or the population, since a personal head holds for no other.
        can_learn_on: Whether its classes last, so that signal without labels shows them.
        learns_by_itself: Whether `serve` learns from that signal.
        spread: Each channel's standard deviation in training.
        outputs: A runtime for each output that it decides. The first output's has them all, and a
            further output's has only itself.

    Raises:
        BundleError: No such variant is in the bundle, or its engine is not installed.
    """

    def __init__(self, bundle: Bundle, engine: str | None = None, output: int = 0) -> None:
        self.bundle = bundle
        self.manifest = bundle.manifest
        self.variant = choose_variant(bundle, engine)
        graph = bundle.graphs[self.variant.file]
        self.encoder = open_encoder(self.variant.engine, graph, self.manifest.encoder)
        if size := self.manifest.features_size:
            self.encoder = JoinedEncoder(self.encoder, bundle.graphs[FEATURES_FILE], size)
        self.spread = np.array(self.manifest.profile.spread, np.float32)
        self._stand_for(output)
        if output == 0:
            for further in range(1, len(bundle.populations)):
                self.outputs.append(copy.copy(self))
                self.outputs[further]._stand_for(further)

    def _stand_for(self, output: int) -> None:
        self.recipe = self.manifest.recipe.views()[output]
        self.windower = windower_for(self.recipe)
        self.population = self.bundle.populations[output]
        self.bout_settings = self.manifest.outputs[output].bouts
        self.head = self.population.head()
        parameters, tuning = self.head.parameters, self.population.tuning
        self.key = digest(
            self.manifest.encoder_id.encode()
            + parameters.weights.tobytes()
            + parameters.prototypes.tobytes()
            + parameters.margins.tobytes()
            + msgspec.json.encode([parameters.classes, tuning])
        )
        self.can_learn_on = self.windower.has_lasting_classes and self.windower.stands_alone
        self.learns_by_itself = self.can_learn_on and tuning.learning_gain >= LEAST_LEARNING_GAIN
        self.outputs: list[Runtime] = [self]

    def population_heads(self) -> list[NamedHead]:
        """Return each output's head for a wearer of whom nothing is known."""
        return [NamedHead(output.recipe.label_column, output.head) for output in self.outputs]

    def bout_stage(self, settings: Mapping[str, BoutSettings] | None = None) -> BoutStage:
        """Return what makes one stream's bouts, by a wearer's settings or else the model's."""
        return BoutStage(self.recipe, self.manifest.smoothing, settings or self.bout_settings)

    def embed(self, segment: Segment, *, labelled_beats: bool = False) -> Embedded:
        """Cut a segment into windows and embed them. `labelled_beats` is as in `Windower.cut`."""
        windows = self.windower.cut(segment, self.spread, labelled_beats=labelled_beats)
        return Embedded(windows, self.encoder.embed(windows.signal))

    def try_out(self) -> None:
        """Raise BundleError now, and not at the first window, if the engine cannot run the graph."""
        shape = self.windower.length, len(self.windower.input_names)
        self.encoder.embed(np.zeros(shape, np.float32))
