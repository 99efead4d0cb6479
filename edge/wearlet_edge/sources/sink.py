"""What a source hands its signal to."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from wearlet_edge.signal.samples import Block

# Often enough for a countdown to look smooth.
BLOCK_S = 0.2

T_co = TypeVar("T_co", covariant=True)


class Sink(Protocol[T_co]):
    """Makes something of conditioned signal, as a pipeline makes decisions."""

    def feed(self, blocks: Sequence[Block]) -> Sequence[T_co]:
        """Take the next blocks, and return what is now due."""

    def missing_s(self) -> float:
        """Return how much more signal is needed before anything will be due.

        It is infinite while the sink's owner has the source catch up whenever signal is wanted.
        """


class BlockSink:
    """Passes the signal itself on, several times a second."""

    def feed(self, blocks: Sequence[Block]) -> Sequence[Block]:
        return blocks

    def missing_s(self) -> float:
        return BLOCK_S
