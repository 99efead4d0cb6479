"""A learnt encoder with fixed features beside it, as a model of very few wearers has."""

import numpy as np
from msgspec.structs import replace

from wearlet_edge.model.bundle import LITERT, EncoderShape
from wearlet_edge.model.encoder import Encoder, Follower
from wearlet_edge.model.whole_window_encoder import WholeWindowEncoder
from wearlet_edge.signal.samples import Signal


def open_features(graph: bytes, beside: EncoderShape, size: int) -> Encoder:
    """Return the encoder of `size` fixed features, for the same windows as another."""
    shape = EncoderShape.of_whole_windows(beside.window, beside.hop, size)
    return WholeWindowEncoder(LITERT, graph, shape)


class JoinedEncoder(Encoder):
    """Its embedding is the learnt one, followed by the features."""

    def __init__(self, learnt: Encoder, features_graph: bytes, features_size: int) -> None:
        shape = replace(learnt.shape, size=learnt.shape.size + features_size)
        super().__init__(learnt.engine, learnt.graph, shape)
        self.learnt = learnt
        self.fixed = open_features(features_graph, learnt.shape, features_size)

    def embed(self, signal: Signal) -> Signal:
        return np.hstack([self.learnt.embed(signal), self.fixed.embed(signal)])

    def embed_each(self, windows: Signal) -> Signal:
        return np.hstack([self.learnt.embed_each(windows), self.fixed.embed_each(windows)])

    def follower(self) -> Follower:
        return _JoinedFollower(self)


class _JoinedFollower(Follower):
    def __init__(self, encoder: JoinedEncoder) -> None:
        super().__init__(encoder)
        self._learnt, self._fixed = encoder.learnt.follower(), encoder.fixed.follower()

    def embed(self, signal: Signal) -> Signal:
        return np.hstack([self._learnt.embed(signal), self._fixed.embed(signal)])

    def restart(self) -> None:
        self._learnt.restart()
