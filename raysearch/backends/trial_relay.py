"""Passing finished trials from a driver in a subprocess to the callbacks in its parent."""

from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Client, Connection, Listener
from typing import Any

from raysearch.backends.worker_process import WorkerProcess
from raysearch.engine.callbacks import FinishedTrial, TrialListener

_connections: list[Connection] = []  # in the subprocess, between its two calls


def call_with_listener(
    process: WorkerProcess, listener: TrialListener | None, function: Callable[..., Any]
) -> None:
    """Call `function` in `process`, with a proxy of `listener` as its argument."""
    if listener is None:
        process.call(function, None)
        return
    # A separate call connects, so that `accept` cannot wait for a process that has died.
    with Listener() as server:  # a socket file in a private directory
        process.call(_connect_to_parent, server.address)
        connection = server.accept()
    with connection:
        process.send_request(_call_with_proxy, function)
        while trial := _receive_trial(connection):
            should_stop = listener(trial)
            with suppress(OSError):  # `receive_response` reports a dead process
                connection.send(should_stop)
    process.receive_response()


def _receive_trial(connection: Connection) -> FinishedTrial | None:
    try:
        return connection.recv()
    except (EOFError, OSError):
        return None


def _connect_to_parent(address: str) -> None:
    _connections.append(Client(address))


def _call_with_proxy(function: Callable[..., Any]) -> None:
    with _connections.pop() as connection:

        def forward_trial(trial: FinishedTrial) -> bool:
            try:
                connection.send(trial)
                return connection.recv()
            except (EOFError, OSError):
                raise KeyboardInterrupt from None  # a callback raised, or the parent was stopped

        function(forward_trial)
