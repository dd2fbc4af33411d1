"""Random search, the baseline that every other searcher must beat."""

from typing import ClassVar

from raysearch.algorithms.constants import Constants
from raysearch.algorithms.observations import EncodedPoint
from raysearch.algorithms.sampler import Sampler
from raysearch.algorithms.swarm import COMMON_CONSTANTS

BATCH_SIZE = 64


class RandomSampler(Sampler):
    """Uniform points, without replacement."""

    # Accepted and unused, so that one experiment can give them to all its searchers.
    constants: ClassVar[Constants] = COMMON_CONSTANTS

    def sample_point(self) -> EncodedPoint:
        if encoded_point := self.observations.find_first_unseen(self.queue):
            return encoded_point
        points = self.rng.random((BATCH_SIZE, self.dimension_count))
        self._set_population(points)
        self.queue = self.observations.encode_points(points)
        encoded_point = self.observations.find_first_unseen(self.queue)
        return encoded_point or self.observations.sample_unseen(self.rng)
