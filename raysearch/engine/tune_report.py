"""Forwarding `ray.tune.report` to the running trial, without importing Ray.

Outside a Tuner, Tune discards a report. The function's code is replaced, and not the module's
attribute, so that every alias made by `from ray.tune import report` is forwarded too.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.machinery import ModuleSpec, PathFinder
from types import FunctionType, ModuleType
from typing import Any

from raysearch.engine.trial import Trial

TUNE_MODULE = "ray.tune"
# A function accepts only code with as many free variables as it has closure cells.
FORWARDER_SOURCE = """
def enclose({names}):
    def report(*arguments, forward_report, **keywords):
        [{names}]
        return forward_report(*arguments, **keywords)
    return report.__code__
"""

_current_trial = ContextVar[Trial | None]("current_trial", default=None)
_running_trials: list[Trial] = []  # for threads that an objective starts, which have no context


@contextmanager
def forward_tune_reports(trial: Trial) -> Iterator[None]:
    """Make `tune.report(metrics)` call `trial.report(metrics)` for a block."""
    if TUNE_MODULE in sys.modules:
        _patch_report(sys.modules[TUNE_MODULE])
    elif _TuneImportHook not in sys.meta_path:
        sys.meta_path.insert(0, _TuneImportHook)
    token = _current_trial.set(trial)
    _running_trials.append(trial)
    try:
        yield
    finally:
        _running_trials.remove(trial)
        _current_trial.reset(token)


class _TuneImportHook:
    """Patches Tune when it is first imported, which an objective may do in its body."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == TUNE_MODULE else None
        if spec and spec.loader:
            execute_module = spec.loader.exec_module

            def execute_and_patch(module: ModuleType) -> None:
                execute_module(module)
                _patch_report(module)

            spec.loader.exec_module = execute_and_patch  # type: ignore[method-assign]
        return spec


def _patch_report(tune: ModuleType) -> None:
    report = getattr(tune, "report", None)
    if not isinstance(report, FunctionType) or "forward_report" in (report.__kwdefaults__ or {}):
        return
    code = report.__code__
    original = FunctionType(code, report.__globals__, None, report.__defaults__, report.__closure__)
    original.__kwdefaults__ = report.__kwdefaults__

    def forward_report(*arguments: Any, **keywords: Any) -> Any:
        if trial := _current_trial.get() or next(reversed(_running_trials), None):
            return _report_to_trial(trial, *arguments, **keywords)
        return original(*arguments, **keywords)

    namespace: dict[str, Any] = {}
    exec(FORWARDER_SOURCE.format(names=", ".join(code.co_freevars)), namespace)
    report.__kwdefaults__ = {**(report.__kwdefaults__ or {}), "forward_report": forward_report}
    report.__code__ = namespace["enclose"](*code.co_freevars)


def _report_to_trial(
    trial: Trial, metrics: Any = None, *, checkpoint: object = None, **keywords: Any
) -> None:
    """A run stores no checkpoints. Older code passes its metrics as `keywords`."""
    trial.report(keywords if metrics is None else metrics)
