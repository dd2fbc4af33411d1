"""A Python subprocess that executes its parent's calls, and exits as soon as its parent does."""

import ctypes
import faulthandler
import os
import pickle
import re
import select
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from raysearch.backends.gc_settings import reduce_gc_overhead
from raysearch.backends.supervisor import (
    KILL_COMMAND,
    SIGNAL_EXIT_OFFSET,
    TERMINATE_COMMAND,
    fork_supervised_worker,
)
from raysearch.errors import RaysearchError

IS_POSIX = os.name == "posix"


class WorkerDiedError(Exception):
    """The process exited without responding. `stack_dump` is where it was, if it could say."""

    def __init__(self, cause: str, stack_dump: str = "") -> None:
        super().__init__(cause)
        self.stack_dump = stack_dump


class WorkerProcess:
    """Unlike `multiprocessing`, it never re-imports `__main__`, and can be killed individually.

    A value of None in `environment` unsets that variable. The process inherits `extra_fds`.
    Only `kill` is thread-safe.
    """

    def __init__(
        self, environment: Mapping[str, str | None], extra_fds: Sequence[int] = ()
    ) -> None:
        variables = {**os.environ, **environment}
        variables["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
        self._dump_file = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        control_read_fd, control_write_fd = os.pipe()
        self._control = os.fdopen(control_write_fd, "wb", buffering=0)
        shared_fds = (control_read_fd, self._dump_file.fileno()) if IS_POSIX else ()
        self._process = subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-c",
                f"from {__name__} import serve_requests as s; s{shared_fds}",
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={name: value for name, value in variables.items() if value is not None},
            pass_fds=(*shared_fds, *extra_fds),
            start_new_session=True,  # so that Ctrl-C reaches only the parent
        )
        os.close(control_read_fd)
        self._requests: Any = self._process.stdin
        self._responses: Any = self._process.stdout

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return the value of `function(*arguments)` in the process, or raise its exception."""
        self.send_request(function, *arguments)
        return self.receive_response()

    def send_request(
        self, function: Callable[..., Any], *arguments: Any, timeout: float | None = None
    ) -> None:
        """Start a call. The process exits if the call lasts over `timeout` seconds."""
        self._write_message(pickle.dumps((function, arguments)), timeout, is_notification=False)

    def send_notification(self, function: Callable[..., None], *arguments: Any) -> None:
        """Call `function` in another thread of the process, before any later request starts."""
        self._write_message(pickle.dumps((function, arguments)), None, is_notification=True)

    def wait_for_response(self, timeout: float) -> bool:
        if not IS_POSIX:
            return True
        poller = select.poll()  # `select.select` rejects descriptors above 1023
        poller.register(self._responses, select.POLLIN)
        return bool(poller.poll(max(timeout, 0) * 1000))

    def receive_response(self) -> Any:
        try:
            value, error = pickle.load(self._responses)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise self._make_died_error() from None
        if error is not None:
            raise error
        return value

    def terminate_gracefully(self) -> None:
        """Send SIGTERM, and wait until the running call has cleaned up."""
        self._send_command(TERMINATE_COMMAND)
        self._process.wait()

    def kill(self) -> None:
        """Kill the process and all its descendants, without waiting."""
        self._send_command(KILL_COMMAND)

    def close(self) -> None:
        self.kill()
        self._process.wait()
        for file in (self._responses, self._requests, self._control, self._dump_file):
            with suppress(OSError):
                file.close()

    def _write_message(self, request: bytes, timeout: float | None, is_notification: bool) -> None:
        with suppress(OSError):  # `receive_response` reports a dead process
            pickle.dump((request, timeout, is_notification), self._requests)
            self._requests.flush()

    def _send_command(self, command: bytes) -> None:
        if not IS_POSIX:
            self._process.kill()
        with suppress(OSError, ValueError):  # the process has exited, or was closed
            self._control.write(command)

    def _make_died_error(self) -> WorkerDiedError:
        code = self._process.wait()
        number = -code if code < 0 else code - SIGNAL_EXIT_OFFSET
        is_signal = number in signal.valid_signals()
        self._dump_file.seek(0)
        return WorkerDiedError(
            str(signal.strsignal(number)) if is_signal else f"exit status {code}",
            re.sub(r" 0x[0-9a-f]+", "", self._dump_file.read()),  # thread ids differ between runs
        )


def serve_requests(control_fd: int | None = None, dump_fd: int = 2) -> None:
    if control_fd is not None:
        fork_supervised_worker(control_fd)
    reduce_gc_overhead()
    faulthandler.enable(dump_fd, all_threads=False)
    # The pipes get new descriptors, so that user code can neither read nor write them.
    requests, responses = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    pending: SimpleQueue[tuple[bytes, float | None]] = SimpleQueue()

    def read_requests() -> None:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                request, timeout, is_notification = pickle.load(requests)
                if is_notification:
                    _handle_request(request)
                else:
                    pending.put((request, timeout))
        os._exit(1)

    threading.Thread(target=read_requests, daemon=True).start()
    worker_pid, error = os.getpid(), None
    flush_c_streams = ctypes.CDLL(None if IS_POSIX else "msvcrt").fflush
    with suppress(KeyboardInterrupt, BrokenPipeError):
        while not isinstance(error, KeyboardInterrupt):
            request, timeout = pending.get()
            if timeout is not None:  # its watchdog thread needs no GIL
                faulthandler.dump_traceback_later(timeout, exit=True, file=dump_fd)
            value, error = _handle_request(request)
            if os.getpid() != worker_pid:
                break  # a fork made by user code returned here
            if timeout is not None:
                faulthandler.cancel_dump_traceback_later()
            sys.stderr.flush()  # the process is killed when it is no longer needed
            flush_c_streams(None)
            pickle.dump((value, error), responses)
            responses.flush()
    os._exit(1)


def _handle_request(request: bytes) -> tuple[Any, BaseException | None]:
    try:
        function, arguments = pickle.loads(request)
        return function(*arguments), None
    except (Exception, KeyboardInterrupt) as error:
        if isinstance(error, MemoryError):  # a subclass may not survive pickling
            error = MemoryError(str(error))
        if not isinstance(error, RaysearchError | KeyboardInterrupt):
            error.add_note(traceback.format_exc())
        return None, error
