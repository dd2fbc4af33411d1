"""Terminal output of `raysearch status`."""

import shlex
from datetime import timedelta
from typing import Any

from raysearch.errors import sanitize_message
from raysearch.evaluation.formatting import format_number, format_params
from raysearch.storage.records import TrialStatus

MAX_LINES = 10
LABEL_WIDTH = 14


def format_status(status: dict[str, Any], run_path: str) -> str:
    state, planned = status["state"], status["planned_evaluations"]
    if state == "interrupted":
        state += f"; continue it with: raysearch resume {shlex.quote(run_path)}"
    counts = [f"{status[s.label]:,} {s.label}" for s in TrialStatus if status[s.label]]
    progress = f"{status['evaluations']:,}{f' of {planned:,}' if planned else ''} trials"
    sections = {
        "State": [state],
        "Progress": [progress + f" ({', '.join(counts)})" * bool(counts)],
        "Time": _describe_time(status),
        "Workers": [f"{status['busy_workers']} of {status['workers']} busy"]
        * bool(status["workers"]),
        "Pareto front": [_describe_result(t, status["metric"]) for t in status["pareto_front"]],
        "Best": _describe_best(status),
        "Running": list(map(_describe_running_trial, status["running"])),
        "Failures": [
            f"{failure['count']:,} x {failure['cause']}" for failure in status["failures"]
        ],
    }
    lines = []
    for label, texts in sections.items():
        if len(texts) > MAX_LINES:
            texts = [*texts[:MAX_LINES], f"and {len(texts) - MAX_LINES:,} more"]
        for index, text in enumerate(texts):
            lines.append(f"{'' if index else label + ':':{LABEL_WIDTH}}{sanitize_message(text)}")
    return "\n".join(lines)


def _describe_time(status: dict[str, Any]) -> list[str]:
    if status["seconds"] is None:
        return []
    text = f"{_format_duration(status['seconds'])} elapsed"
    if status["state"] == "running" and status["seconds_left"] is not None:
        text += f", about {_format_duration(status['seconds_left'])} left"
    return [text]


def _describe_best(status: dict[str, Any]) -> list[str]:
    if status["best"]:
        return [_describe_result(status["best"], [status["metric"]])]
    return [] if status["pareto_front"] else ["no feasible trial has completed"]


def _describe_result(trial: dict[str, Any], metrics: list[str]) -> str:
    scores = ", ".join(f"{name} {format_number(trial['metrics'][name])}" for name in metrics)
    return f"{scores} in {_format_trial_name(trial)}: {format_params(trial['params'])}"


def _describe_running_trial(trial: dict[str, Any]) -> str:
    step = "" if trial["step"] is None else f" at step {trial['step']:g}"
    duration = _format_duration(trial["seconds"])
    return f"{_format_trial_name(trial)} for {duration}{step}: {format_params(trial['params'])}"


def _format_trial_name(trial: dict[str, Any]) -> str:
    return f"trial {trial['evaluation']} of {trial['search']}"


def _format_duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
