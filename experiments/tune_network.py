"""Tune a scikit-learn network on the digits images, for error against latency.

The network trains by epochs and reports after each, so that the pruner can stop it. `momentum`
exists only for SGD, and `beta_1` only for Adam.

    python experiments/tune_network.py --evaluations 60 --workers 4 --out runs/network
"""

import argparse
import timeit
from typing import Any

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

import raysearch

SPACE = {
    "width": {"low": 8, "high": 256, "log": True},
    "depth": {"low": 1, "high": 3},
    "alpha": {"low": 1e-6, "high": 1.0, "log": True},
    "learning_rate_init": {"low": 1e-4, "high": 0.3, "log": True},
    "solver": ["adam", "sgd"],
    "momentum": {"low": 0.0, "high": 0.99},
    "beta_1": {"low": 0.5, "high": 0.99},
}
CONDITIONS = {"momentum": {"solver": ["sgd"]}, "beta_1": {"solver": ["adam"]}}


def tune_network(epochs: int, **options: Any) -> raysearch.Run:
    x, y = load_digits(return_X_y=True)
    x_train, x_valid, y_train, y_valid = train_test_split(x / 16, y, stratify=y, random_state=0)

    def train(params: dict[str, Any], trial: raysearch.Trial) -> dict[str, float]:
        layers = [params.pop("width")] * params.pop("depth")
        network = MLPClassifier(layers, random_state=0, **params)
        for epoch in range(1, epochs + 1):
            network.partial_fit(x_train, y_train, classes=range(10))
            seconds = min(timeit.repeat(lambda: network.predict(x_valid), number=1, repeat=3))
            metrics = {"error": 1 - network.score(x_valid, y_valid), "latency_ms": 1000 * seconds}
            trial.report(metrics, step=epoch)
        return metrics

    return raysearch.optimize(
        train,
        SPACE,
        conditions=CONDITIONS,
        metric=["error", "latency_ms"],
        constraints={"error": {"max": 0.2}},
        max_steps=epochs,
        **options,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--evaluations", type=int, default=60)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--out")
    run = tune_network(**vars(parser.parse_args()), verbose=True)
    print(run.get_pareto_front()[[*SPACE, "error", "latency_ms"]].to_string())
    print(run.get_trials()["status"].value_counts().to_string())
    print("Importances for error:", run.get_param_importances("error"))
    print("Report:", run.report())
