"""Search algorithms: samplers of points in the unit cube, with an ask-and-tell interface."""

from raysearch.algorithms.bee_colony import ArtificialBeeColony
from raysearch.algorithms.ga import GeneticAlgorithm
from raysearch.algorithms.grid import GridSampler
from raysearch.algorithms.issa import ImprovedSparrowAlgorithm
from raysearch.algorithms.pso import ParticleSwarm
from raysearch.algorithms.random import RandomSampler
from raysearch.algorithms.ssa import SparrowAlgorithm
from raysearch.algorithms.swarm import PopulationAlgorithm

ALGORITHMS: dict[str, type[PopulationAlgorithm] | type[GridSampler] | type[RandomSampler]] = {
    "ssa": SparrowAlgorithm,
    "issa": ImprovedSparrowAlgorithm,
    "pso": ParticleSwarm,
    "abc": ArtificialBeeColony,
    "ga": GeneticAlgorithm,
    "grid": GridSampler,
    "random": RandomSampler,
}
DEFAULT_SEARCHER = "issa"
