"""Objects whose arrays are in one read-only memory mapping, which other processes can map too.

The file has no name, so the kernel frees it when its last process exits or is killed.
"""

import ctypes
import mmap
import os
import pickle
import secrets
import struct
import sys
import tempfile
import weakref
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np

ALIGNMENT = 64
FOOTER = struct.Struct("<Q")  # the offset of the pickle that follows the arrays
Span = tuple[int, int]  # an offset and a size, in bytes


class SharedFileAddress(NamedTuple):
    """Where a process of the same user can open a `SharedFile`, on the same Linux machine."""

    path: str
    link_target: str  # has a random name, which tells the file from any other at `path`


class SharedFile:
    """Takes ownership of `fd`. Arrays that were loaded from it outlive this object."""

    def __init__(self, fd: int) -> None:
        self.fd = fd
        weakref.finalize(self, os.close, fd)
        self._memory = memoryview(mmap.mmap(fd, 0, access=mmap.ACCESS_READ))

    @classmethod
    def create(cls, content: object) -> Self:
        if hasattr(os, "memfd_create"):
            file: Any = os.fdopen(os.memfd_create(f"raysearch-{secrets.token_hex(16)}"), "wb")
        else:
            file = tempfile.TemporaryFile()  # noqa: SIM115
        spans: list[Span] = []

        def write_buffer(buffer: pickle.PickleBuffer) -> None:
            file.write(bytes(-file.tell() % ALIGNMENT))
            spans.append((file.tell(), file.write(buffer.raw())))

        with file:
            payload = pickle.dumps(content, protocol=5, buffer_callback=write_buffer)
            offset = file.tell()
            file.write(pickle.dumps((payload, spans)) + FOOTER.pack(offset))
            file.flush()
            return cls(os.dup(file.fileno()))

    @classmethod
    def open(cls, address: SharedFileAddress) -> Self | None:
        """Return None if the process of `address` has exited, or is on another machine."""
        with suppress(OSError):
            if os.readlink(address.path) == address.link_target:
                fd = os.open(address.path, os.O_RDONLY)
                # The content is unpickled, so no other user may have written it.
                is_same_file = os.readlink(f"/proc/self/fd/{fd}") == address.link_target
                if is_same_file and os.fstat(fd).st_uid == os.geteuid():
                    return cls(fd)
                os.close(fd)
        return None

    def get_address(self) -> SharedFileAddress | None:
        path = f"/proc/{os.getpid()}/fd/{self.fd}"
        with suppress(OSError):
            return SharedFileAddress(path, os.readlink(path))
        return None

    def load_content(self) -> Any:
        (offset,) = FOOTER.unpack(self._memory[-FOOTER.size :])
        return self._unpickle(*pickle.loads(self._memory[offset:]))

    def wrap_object(self, content: object) -> object:
        """Return an object that unpickles as `content`, in a subprocess that inherited `fd`.

        Its arrays that are in this file are passed by offset, and the others by value.
        """
        spans: list[Span] = []
        start = _get_memory_address(self._memory)

        def is_copied(buffer: pickle.PickleBuffer) -> bool:
            offset = _get_memory_address(buffer.raw()) - start
            if is_mapped := 0 <= offset < len(self._memory):
                spans.append((offset, buffer.raw().nbytes))
            return not is_mapped

        payload = pickle.dumps(content, protocol=5, buffer_callback=is_copied)
        return _WrappedObject(self.fd, payload, spans)

    def _unpickle(self, payload: bytes, spans: list[Span]) -> Any:
        buffers = (self._memory[offset : offset + size] for offset, size in spans)
        return pickle.loads(payload, buffers=buffers)


class _WrappedObject:
    def __init__(self, fd: int, payload: bytes, spans: list[Span]) -> None:
        self._arguments = fd, payload, spans

    def __reduce__(self) -> tuple[Any, ...]:
        return _unwrap_object, self._arguments


def release_freed_memory() -> None:
    """Return freed heap pages to the kernel. glibc would keep them for this process."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _unwrap_object(fd: int, payload: bytes, spans: list[Span]) -> Any:
    return SharedFile(os.dup(fd))._unpickle(payload, spans)


def _get_memory_address(memory: memoryview) -> int:
    return np.frombuffer(memory, np.uint8).ctypes.data
