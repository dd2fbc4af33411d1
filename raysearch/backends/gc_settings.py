"""Garbage collector settings for the processes that raysearch owns: the CLI and its workers."""

import atexit
import gc

# Imports create hundreds of thousands of long-lived objects for full collections to traverse.
GC_THRESHOLDS = (2000, 10, 100)


def reduce_gc_overhead() -> None:
    """Make full collections rarer, and skip those of interpreter shutdown."""
    gc.set_threshold(*GC_THRESHOLDS)
    atexit.register(gc.freeze)
