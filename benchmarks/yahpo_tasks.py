"""YAHPO Gym's surrogates of real tuning problems (Pfisterer et al., arXiv 2109.03670).

    python benchmarks/yahpo_tasks.py --yahpo DIR

recomputes the cached errors that normalise the regret.
"""

import argparse
import json
import os
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from raysearch.algorithms.space import Choice, Integer, Real, Space

# For each scenario: the accuracy metric, its maximum, and the duration metric.
SCENARIOS = {"lcbench": ("val_accuracy", 100, "time"), "rbv2_xgboost": ("acc", 1, "timetrain")}
SUITES = {
    "published": {"lcbench": "167168 189873 189906", "rbv2_xgboost": "12 1501 16"},
    "development": {
        "lcbench": "167152 167185 3945 126026 167104 168330 189865 168910",
        "rbv2_xgboost": "28 182 40499 54 1468 41143 375 14",
    },
    "held-out": {
        "lcbench": "7593 126025 146212 167181 168868",
        "rbv2_xgboost": "40984 1067 41164 1497 307",
    },
}
REGRET_OFFSET = 0.001
REFERENCE_CACHE = Path(__file__).with_name("yahpo_references.json")


@cache
def load_model(path):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(str(path), options)


@cache
def read_json(path):
    return json.loads(path.read_text())


def build_dimension(parameter):
    if "choices" in parameter:
        return Choice(tuple(parameter["choices"]))
    dimension_type = Integer if parameter["type"] == "uniform_int" else Real
    return dimension_type(parameter["lower"], parameter["upper"], parameter["log"])


class Task:
    """One instance. `space` has the scenario's `conditions`, and excludes the fidelity."""

    def __init__(self, directory: Path, scenario: str, instance: str):
        self.name, self.scenario, self.instance = f"{scenario}-{instance}", scenario, instance
        self._directory = Path(directory) / scenario
        self._columns = read_json(self._directory.parent / "columns.json")[scenario]
        self._fixed = {self._columns["x_cat"][0]: instance, **self._columns["full_fidelity"]}
        definition = read_json(self._directory / "config_space.json")
        self.conditions = {
            item["child"]: {item["parent"]: item.get("values") or [item["value"]]}
            for item in definition["conditions"]
        }
        parameters = [p for p in definition["hyperparameters"] if p["name"] not in self._fixed]
        self.dimensions = {p["name"]: build_dimension(p) for p in parameters}

    @cached_property
    def space(self):
        return (
            Space(self.dimensions, self.conditions) if self.conditions else Space(self.dimensions)
        )

    def compute_metrics(self, configurations):
        """An array for each of the scenario's metrics, and for `error` and `duration`.

        A configuration is at full fidelity unless it has a key such as `epoch`.
        """
        rows = [self._fixed | params for params in configurations]
        for child, parents in self.conditions.items():
            for row in rows:
                if any(row[parent] not in values for parent, values in parents.items()):
                    row[child] = 0
        encoding = read_json(self._directory / "encoding.json")
        codes = [[encoding[key][row[key]] for key in self._columns["x_cat"]] for row in rows]
        values = [[row[key] for key in self._columns["x_cont"]] for row in rows]
        inputs = {"x_cat": np.array(codes, np.int32), "x_cont": np.array(values, np.float32)}
        outputs = load_model(self._directory / "model.onnx").run(None, inputs)[0].astype(float)
        metrics = dict(zip(self._columns["output"], outputs.T, strict=True))
        accuracy, maximum, duration = SCENARIOS[self.scenario]
        return metrics | {"error": 1 - metrics[accuracy] / maximum, "duration": metrics[duration]}

    def compute_errors(self, configurations):
        return self.compute_metrics(configurations)["error"]

    def compute_learning_curve(self, params):
        """The error after each of the 52 epochs of an `lcbench` configuration."""
        epochs = range(1, self._fixed["epoch"] + 1)
        return self.compute_errors([params | {"epoch": epoch} for epoch in epochs])

    def compute_log_regret(self, errors):
        """Regret is 0 at the best known error and 1 at the median error of random points."""
        best, median = self.reference_errors
        return np.log(((errors - best) / (median - best)).clip(0, 1) + REGRET_OFFSET)

    @cached_property
    def reference_errors(self):
        return read_json(REFERENCE_CACHE).get(self.name) or self.compute_reference_errors()

    def compute_reference_errors(self):
        """The best error of three runs of differential evolution, and the median random error."""
        from scipy.optimize import differential_evolution

        flat_space = Space(self.dimensions)

        def compute_point_errors(points):
            return self.compute_errors(map(flat_space.decode_codes, flat_space.to_codes(points)))

        points = np.random.default_rng(0).random((3000, len(self.dimensions)))
        errors = compute_point_errors(points)
        results = [
            differential_evolution(
                lambda columns: compute_point_errors(columns.T.clip(0, 1)),
                [(-0.2, 1.2)] * len(self.dimensions),  # optima often lie on the cube's bounds
                strategy="randtobest1bin",
                init=points[start::3][errors[start::3].argsort()[:60]],
                maxiter=100,
                tol=0,
                seed=start,
                polish=False,
                updating="deferred",
                vectorized=True,
            )
            for start in range(3)
        ]
        return [round(min(result.fun for result in results), 7), round(np.median(errors), 7)]


def load_tasks(directory, suite):
    return [
        Task(directory, scenario, instance)
        for scenario, instances in SUITES[suite].items()
        for instance in instances.split()
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--yahpo", type=Path, required=True, help="directory of the surrogates")
    directory = parser.parse_args().yahpo
    lines = [
        f'"{task.name}": {json.dumps(task.compute_reference_errors())}'
        for suite in SUITES
        for task in load_tasks(directory, suite)
    ]
    REFERENCE_CACHE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
