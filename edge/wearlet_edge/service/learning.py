"""Learn on from a served wearer's signal, where that helped the model's training wearers."""

from wearlet_edge.model.listening import EmbeddingQueue
from wearlet_edge.model.runtime import Runtime
from wearlet_edge.wearers.personal import Personaliser
from wearlet_edge.wearers.store import WearerStore

# The head is refitted after this much signal, which costs a few hundredths of a second.
LEARN_EVERY_S = 60.0


class Learner:
    """Gathers one pipeline's embeddings on the event loop, and learns from them on the disk's thread.

    Attributes:
        queue: What the pipeline adds its embeddings to; None if no output learns by itself.
    """

    def __init__(self, runtime: Runtime, store: WearerStore, wearer: str, *, enabled: bool) -> None:
        outputs = [output for output in runtime.outputs if enabled and output.learns_by_itself]
        self._personalisers = [Personaliser(output, store, wearer) for output in outputs]
        self.queue = EmbeddingQueue() if outputs else None
        self._every_windows = LEARN_EVERY_S / runtime.recipe.hop_s
        self._learnt_until = 0

    def learn_if_due(self) -> None:
        """Store what has been heard since the last time, if that is enough. Raises WearerError."""
        if self.queue is None or self.queue.added - self._learnt_until < self._every_windows:
            return
        self._learnt_until = self.queue.added
        if stretches := self.queue.take_stretches():
            from threadpoolctl import threadpool_limits

            # On arrays this small, BLAS's threads would only spin and drain the battery.
            with threadpool_limits(1, "blas"):
                for personaliser in self._personalisers:
                    personaliser.hear(stretches)
