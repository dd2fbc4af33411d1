import signal
from typing import NamedTuple

import pytest

from raysearch.cli import main


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Return a function that runs a command in-process, in an empty working directory."""
    monkeypatch.chdir(tmp_path)
    handlers = {
        signal_number: signal.getsignal(signal_number)
        for signal_number in (signal.SIGTERM, signal.SIGHUP)
    }

    def run_command(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        return CommandResult(exit_info.value.code, *capfd.readouterr())

    yield run_command
    for signal_number, handler in handlers.items():
        signal.signal(signal_number, handler)
