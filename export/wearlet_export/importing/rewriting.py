"""The contract for turning a model from elsewhere into an encoder of whole windows."""

from abc import ABC, abstractmethod

from wearlet_export.importing.layout import Layout


class Rewriter(ABC):
    """Changes the two ends of one model's graph, and none of its arithmetic.

    Attributes:
        are_logits: Whether the scores are taken from before a softmax or a sigmoid.
        has_features: Whether a last dense layer was found.
    """

    are_logits: bool
    has_features: bool

    @abstractmethod
    def __init__(self, graph: bytes, output: int, *, is_classifier: bool) -> None:
        """Trace the graph's output of this index."""

    @abstractmethod
    def encoder(self, layout: Layout, window: int, channels: int, *, with_features: bool) -> bytes:
        """Return a graph from [1, 1, time, channel] to one row: the scores, then any features."""
