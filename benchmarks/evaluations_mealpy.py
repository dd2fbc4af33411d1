"""mealpy's PSO on the unit cube, in its own environment: prints points and reads their scores."""

import json
import sys

from mealpy import PSO, FloatVar

POPULATION = 10  # its default of 100 would spend the whole budget on the first generation


def request_score(point):
    print(json.dumps(point.tolist()), flush=True)
    return float(input())


if __name__ == "__main__":
    dimensions, seed, trials = map(int, sys.argv[1:])
    bounds = FloatVar(lb=[0.0] * dimensions, ub=[1.0] * dimensions)
    problem = {"obj_func": request_score, "bounds": bounds, "minmax": "min", "log_to": None}
    PSO.OriginalPSO(epoch=trials // POPULATION - 1, pop_size=POPULATION).solve(problem, seed=seed)
