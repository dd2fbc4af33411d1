"""The CLI entry point. Slow imports are deferred to the commands that need them."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from raysearch.backends.gc_settings import reduce_gc_overhead
from raysearch.backends.signals import install_termination_handlers
from raysearch.errors import InputError, RaysearchError


def main(arguments: Sequence[str] | None = None) -> None:
    # Parallelism is by process, so a BLAS thread pool would only add start-up time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # spinning is slow on a busy machine
    reduce_gc_overhead()
    install_termination_handlers()
    try:
        try:
            from raysearch.cli.commands import app

            app(arguments, prog_name="raysearch")
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(130)
    except RaysearchError as error:
        _exit_with_error(str(error), 2 if isinstance(error, InputError) else 1)
    except MemoryError:
        _exit_with_error(
            "This machine ran out of memory. A run that had started can be resumed.", 1
        )
    except OSError as error:
        # Discard buffered output, or the flush at exit would fail again and print an error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if isinstance(error, BrokenPipeError):
            sys.exit(1)
        _exit_with_error(f"{error}.", 1)


def _exit_with_error(message: str, exit_code: int) -> None:
    with suppress(OSError):
        print(f"Error: {message}", file=sys.stderr)
    sys.exit(exit_code)
