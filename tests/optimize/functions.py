"""Synthetic objectives and their spaces."""

import json

UNIT = {"low": 0.0, "high": 1.0}
SPACE = {"x": UNIT, "y": UNIT}


def compute_distance(params):
    return (params["x"] - 0.3) ** 2 + (params["y"] - 0.6) ** 2


def measure_tradeoff(params):
    return {"cost": params["x"], "quality": params["x"] ** 0.5 - params["y"], "size": params["y"]}


def make_training(step_count=9):
    def train(params, trial):
        for step in range(1, step_count + 1):
            loss = (params["x"] - 0.3) ** 2 + params.get("y", 0.2) + 0.1 / step
            trial.report({"loss": loss, "size": params["x"]}, step=step)
        return {"loss": loss, "size": params["x"]}

    return train


def get_history(run):
    """The trials without their timings and locations."""
    columns = ["evaluation", "params", "score", "status", "metrics", "reports", "feasible"]
    return json.loads(run.trials[columns].to_json(orient="records", double_precision=15))
