"""Where an embedding lies: near a class, near the wearer's own takes, or in the background."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wearlet_calibrate.geometry import Floats32, Indices

# The wearer's own logits keep this share on a day that is nothing like their calibration.
LEAST_OWN_SHARE = 0.2


class Placement(NamedTuple):
    """Where some embeddings lie. Each array has a row per embedding.

    Attributes:
        distance: How far the nearest prototype is, where 1 is the edge of its reach.
        otherness: How many times nearer the background is than any prototype, by squared distance.
        is_familiar: Whether it is within reach, and not in the background.
        own_share: How much the wearer's own logits count there, from 0 to 1.
    """

    distance: Floats32
    otherness: Floats32
    is_familiar: NDArray[np.bool_]
    own_share: Floats32

    def rows(self, chosen: Indices | slice) -> "Placement":
        """Return the placement of some of the embeddings, which may repeat."""
        return Placement._make(column[chosen] for column in self)

    def followed_by(self, later: "Placement") -> "Placement":
        """Return both end to end."""
        return Placement._make(np.concatenate(pair) for pair in zip(self, later, strict=True))


@dataclass(frozen=True)
class Landmarks:
    """The points in whitened space that an embedding is measured against.

    A wearer's prototypes are only ever added to the population's. So what was familiar before a
    calibration is familiar after it.

    Attributes:
        whitening: [size + 1, size], from an embedding with a 1 appended to whitened space.
        prototypes: [prototype, size]: the population's class means, and then the wearer's own.
        population_count: How many of the prototypes are the population's.
        reaches: The squared distance up to which each prototype makes an embedding familiar.
        background: [centre, size], the centres of signal that is none of the classes.
        margins: Added to the squared distance from each of those, so that it spares the classes.
        even_own_share: The share of the wearer's own logits where their prototypes and the
            population's are equally near. It rises towards their own, and falls away from them.
            Below zero, their logits count only well within their takes.
    """

    whitening: Floats32
    prototypes: Floats32
    population_count: int
    reaches: Floats32
    background: Floats32
    margins: Floats32
    even_own_share: float

    @cached_property
    def _distance_terms(self) -> tuple[Floats32, Floats32]:
        """The slopes and offsets that give all squared distances from one product."""
        points = np.concatenate([self.prototypes, self.background])
        offsets = (points**2).sum(axis=1)
        offsets[len(self.prototypes) :] += self.margins
        return -2 * points, offsets[:, None]

    def place(self, embeddings: Floats32) -> Placement:
        """Measure [window, size]."""
        whitened = embeddings.dot(self.whitening[:-1])
        whitened += self.whitening[-1]
        slopes, offsets = self._distance_terms
        # As [landmark, window], because NumPy finds the minimum over rows far faster.
        squared = slopes.dot(whitened.T)
        squared += offsets
        squared += np.einsum("ij,ij->i", whitened, whitened)
        to_prototypes = squared[: len(self.prototypes)]
        to_background = squared[len(self.prototypes) :].min(axis=0, initial=np.inf)

        distance = (to_prototypes / self.reaches[:, None]).min(axis=0)
        otherness = to_prototypes.min(axis=0) / np.maximum(to_background, 1e-6)
        is_familiar = np.maximum(distance, otherness) <= 1
        return Placement(distance, otherness, is_familiar, self._own_share(to_prototypes))

    def _own_share(self, to_prototypes: Floats32) -> Floats32:
        if self.population_count == len(self.prototypes):
            return np.zeros(to_prototypes.shape[1], np.float32)
        to_population = to_prototypes[: self.population_count].min(axis=0, initial=np.inf)
        to_own = to_prototypes[self.population_count :].min(axis=0)
        share = self.even_own_share + 1 - to_own / np.maximum(to_population, 1e-6)
        least_share = LEAST_OWN_SHARE if self.even_own_share >= 0 else 0
        # Unlike clip, these pass over the NaN that an absurd sample gives.
        bounded: Floats32 = np.fmin(np.fmax(share, least_share), 1)
        return bounded
