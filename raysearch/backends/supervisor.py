"""The supervisor of a worker process, which kills it and its descendants when its owner is gone.

A thread in the worker cannot do this, since native code may hold the GIL indefinitely.
"""

import ctypes
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import NoReturn

TERMINATE_COMMAND, KILL_COMMAND = b"T", b"K"
SIGNAL_EXIT_OFFSET = 128  # a worker killed by signal N is reported as this plus N
PR_SET_CHILD_SUBREAPER = 36


def fork_supervised_worker(control_fd: int) -> None:
    """Return in a new worker process. Its supervisor obeys `control_fd`, and takes EOF as kill."""
    # Ray kills the direct children of a stopped actor, so the supervisor is a grandchild.
    if supervisor_pid := os.fork():
        _close_standard_streams()
        _exit_with_status(os.waitpid(supervisor_pid, 0)[1])
    if sys.platform == "linux":  # orphans are re-parented here, even those in a new session
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if worker_pid := os.fork():
        _close_standard_streams()
        _supervise_worker(worker_pid, control_fd)
    os.setpgid(0, 0)
    os.close(control_fd)


def _supervise_worker(worker_pid: int, control_fd: int) -> NoReturn:
    def obey_commands() -> None:
        with suppress(ProcessLookupError):
            while os.read(control_fd, 1) == TERMINATE_COMMAND:
                os.kill(worker_pid, signal.SIGTERM)
            os.kill(worker_pid, signal.SIGKILL)

    threading.Thread(target=obey_commands, daemon=True).start()
    while (ended := os.wait())[0] != worker_pid:
        pass
    with suppress(OSError):
        os.killpg(worker_pid, signal.SIGKILL)
    _kill_orphans()
    _exit_with_status(ended[1])


def _kill_orphans() -> None:
    with suppress(ChildProcessError):  # raised once there is none left
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                import psutil

                for process in psutil.Process().children(recursive=True):
                    with suppress(psutil.Error):
                        process.kill()
                os.wait()


def _close_standard_streams() -> None:
    """Leave the worker as the only holder of its pipes, so that its death closes them."""
    os.close(0)
    os.close(1)


def _exit_with_status(wait_status: int) -> NoReturn:
    code = os.waitstatus_to_exitcode(wait_status)
    os._exit(code if code >= 0 else SIGNAL_EXIT_OFFSET - code)
