"""Join the blocks of several sources that share one grid."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from wearlet_edge.signal.samples import Block

# A live sensor that falls silent must not make its companions pile up without end.
MAX_WAITING_BLOCKS = 4096


class Joiner:
    """Gives blocks for the times that every source covers. `columns` places each one's channels."""

    def __init__(self, columns: Sequence[Sequence[int]]) -> None:
        self._columns = [list(indices) for indices in columns]
        self._waiting: list[deque[Block]] = [deque(maxlen=MAX_WAITING_BLOCKS) for _ in columns]
        self._next: int | None = None

    def starved(self) -> int:
        """Return the source that the join is waiting for."""
        return next(index for index, queue in enumerate(self._waiting) if not queue)

    def push(self, source: int, blocks: Sequence[Block]) -> list[Block]:
        """Take blocks of one source; return those that are now complete."""
        if len(self._columns) == 1:
            return list(blocks)
        self._waiting[source].extend(blocks)
        joined = []
        while all(self._waiting):
            heads = [queue[0] for queue in self._waiting]
            start = max(head.first for head in heads)
            end = min(head.first + len(head.values) for head in heads)
            if start < end:
                values = np.empty((end - start, sum(map(len, self._columns))), np.float32)
                for head, columns in zip(heads, self._columns, strict=True):
                    values[:, columns] = head.values[start - head.first : end - head.first]
                fresh = start != self._next or any(h.fresh and h.first == start for h in heads)
                joined.append(Block(heads[0].origin_s, start, values, fresh))
                self._next = end
            for queue, head in zip(self._waiting, heads, strict=True):
                if head.first + len(head.values) == end:
                    queue.popleft()
        return joined
