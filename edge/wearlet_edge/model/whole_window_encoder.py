"""An encoder whose graph takes one window and gives one embedding, such as a user's own."""

import numpy as np

from wearlet_edge.model.bundle import EncoderShape
from wearlet_edge.model.encoder import Encoder, Follower
from wearlet_edge.model.engines import GraphSession, SessionPool, open_session
from wearlet_edge.signal.samples import Signal, spans


class WholeWindowEncoder(Encoder):
    """Computes every window anew."""

    def __init__(self, engine: str, graph: bytes, shape: EncoderShape) -> None:
        super().__init__(engine, graph, shape)
        self._sessions = SessionPool(engine, graph)

    def embed(self, signal: Signal) -> Signal:
        return self.embed_each(spans(signal, self.shape.window, self.shape.hop))

    def embed_each(self, windows: Signal) -> Signal:
        embeddings = np.empty((len(windows), self.shape.size), np.float32)
        with self._sessions.borrowed(self.shape.window) as session:
            for window, embedding in zip(windows, embeddings, strict=True):
                embedding[:] = _embed_one(session, window)
        return embeddings

    def follower(self) -> Follower:
        return _WholeWindowFollower(self)


class _WholeWindowFollower(Follower):
    """Has a session of its own, since borrowing one for each decision costs half as much again."""

    def __init__(self, encoder: WholeWindowEncoder) -> None:
        super().__init__(encoder)
        self._shape = encoder.shape
        self._session = open_session(encoder.engine, encoder.graph, encoder.shape.window)

    def embed(self, signal: Signal) -> Signal:
        if len(signal) == self._shape.window:
            return _embed_one(self._session, signal).copy()
        return self._encoder.embed(signal)


def _embed_one(session: GraphSession, window: Signal) -> Signal:
    """Return [1, size], which is valid until the session's next call."""
    session.inputs[0][:] = window
    session.invoke()
    return session.outputs[0]
