"""Paths on a local disk, a shared mount, S3 or any other filesystem that pyarrow opens."""

import errno
import io
import os
import random
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TypeVar
from urllib.parse import unquote

from pyarrow import fs

from raysearch.data.filesystems import open_filesystem
from raysearch.errors import InputError, RaysearchError

Result = TypeVar("Result")

RETRY_TIMEOUT_SECONDS = 20.0
MIN_BACKOFF_SECONDS = 0.1
MAX_BACKOFF_SECONDS = 2.0
TEMPORARY_SUFFIX = ".unfinished"

URI_PATTERN = re.compile(
    r"(?P<scheme>[A-Za-z][A-Za-z0-9+.-]+)://(?P<host>[^/]*)(?P<key>.*)", re.DOTALL
)
# user:password@host, where the password may contain a slash, or options such as a signature.
SECRET_PATTERN = re.compile(
    r"^s3://([^/]*@|[^/]*:)|://[^/]*:(?!\d+/).*@|\?", re.DOTALL | re.IGNORECASE
)
# pyarrow reports the type of an object store's error only in the message.
TRANSIENT_PATTERN = re.compile(
    "NETWORK_CONNECTION|REQUEST_TIMEOUT|SERVICE_UNAVAILABLE|INTERNAL_FAILURE|SLOW_DOWN|THROTTLING"
    r"|(HTTP status|Azure Error: \[\w*\]) (409|429|5\d\d)"
    r"|google::cloud::Status\((UNAVAILABLE|ABORTED|RESOURCE_EXHAUSTED|INTERNAL|DEADLINE_EXCEEDED)"
)
CERTIFICATE_PATTERN = re.compile("SSL peer certificate|SSL CA cert|SSL certificate problem")
TRANSIENT_ERRNOS = {errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.ENOTCONN, errno.EHOSTUNREACH}
DENIED_PATTERN = re.compile(
    "ACCESS_DENIED|INVALID_ACCESS_KEY_ID|SIGNATURE_DOES_NOT_MATCH|HTTP status 403"
)


@dataclass(frozen=True, order=True)
class StoragePath:
    """A file or a directory. It contains no credentials: each node uses its own environment."""

    root: str
    """`scheme://host`, or empty on a local disk."""
    key: str
    """The absolute path below the root."""

    @classmethod
    def from_uri(cls, path: "str | os.PathLike[str] | StoragePath") -> "StoragePath":
        if isinstance(path, StoragePath):
            return path
        text = os.fspath(path) if isinstance(path, os.PathLike) else path
        if not isinstance(text, str) or not text or "\0" in text:
            raise InputError(f"{text!r} is not a path or a URI.")
        uri = URI_PATTERN.fullmatch(text)
        if uri is None:
            return cls("", Path(os.path.abspath(os.path.expanduser(text))).as_posix())
        scheme = uri["scheme"].lower()
        if SECRET_PATTERN.search(text):
            raise InputError(
                f"A {scheme}:// address may not hold credentials or options. Set them in the "
                "environment (for S3: AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_ENDPOINT_URL)."
            )
        if scheme == "file":
            return cls.from_uri(unquote(uri["key"]))
        if not uri["host"] and scheme != "hdfs":
            raise InputError(f"{text!r} names no bucket or host.")
        return cls(f"{scheme}://{uri['host']}", uri["key"].rstrip("/"))

    def __truediv__(self, name: str) -> "StoragePath":
        return StoragePath(self.root, f"{self.key.rstrip('/')}/{name}")

    def __str__(self) -> str:
        return self.root + self.key

    @property
    def name(self) -> str:
        return str(self).rpartition("/")[2]

    @property
    def is_local(self) -> bool:
        return not self.root

    @property
    def filesystem(self) -> fs.FileSystem:
        return open_filesystem(self.root)[0]

    @property
    def path(self) -> str:
        """The path to pass to the methods of `filesystem`."""
        return open_filesystem(self.root)[1] + self.key

    def exists(self) -> bool:
        return self._get_info().type != fs.FileType.NotFound

    def is_directory(self) -> bool:
        return self._get_info().type == fs.FileType.Directory

    def get_size(self) -> int:
        """Return the file's size in bytes, or 0 if it does not exist."""
        return self._get_info().size or 0

    def list_directory(self) -> list["StoragePath"]:
        """Return the directory's entries, sorted, or an empty list if it does not exist."""
        return list(self.list_file_sizes())

    def list_file_sizes(self) -> dict["StoragePath", int]:
        """Map the directory's entries, sorted, to their sizes in bytes, with a single listing."""

        def list_entries() -> list[fs.FileInfo]:
            return self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True))

        entries = sorted((e.base_name, e.size) for e in self.call_with_retry("list", list_entries))
        return {self / n: size or 0 for n, size in entries if not n.endswith(TEMPORARY_SUFFIX)}

    def read_bytes(self) -> bytes:
        def read() -> bytes:
            if self.is_local:
                return Path(self.key).read_bytes()
            with self.filesystem.open_input_stream(self.path, compression=None) as stream:
                return stream.read()

        return self.call_with_retry("read", read)

    def write_bytes(self, data: bytes) -> None:
        """Replace the file. This is atomic, except on Azure and for an existing file on HDFS."""
        self.call_with_retry("write", lambda: self._write_once(data))

    def write_stream(self, write: Callable[[BinaryIO], object]) -> None:
        """Like `write_bytes`, for what `write` writes to a file. A retry calls it again."""
        if self.is_local:
            self.call_with_retry("write", lambda: _replace_file(Path(self.key), write))
            return
        # An upload that `write` interrupted would be completed with a part of the content.
        buffer = io.BytesIO()
        write(buffer)
        self.write_bytes(buffer.getvalue())

    def remove(self) -> None:
        """Delete the file, or the directory recursively. Do nothing if it does not exist."""

        def delete_path() -> None:
            file_type = self.filesystem.get_file_info(self.path).type
            if file_type == fs.FileType.Directory:
                self.filesystem.delete_dir(self.path)
            elif file_type != fs.FileType.NotFound:
                self.filesystem.delete_file(self.path)

        self.call_with_retry("remove", delete_path)

    def call_with_retry(self, verb: str, action: Callable[[], Result]) -> Result:
        """Call `action`, retrying transient errors. An error message starts with Cannot `verb`."""
        deadline = time.monotonic() + RETRY_TIMEOUT_SECONDS
        backoff_seconds = MIN_BACKOFF_SECONDS
        while True:
            try:
                return action()
            except OSError as error:
                if not self._is_transient(error):
                    raise self._translate_error(verb, error) from error
                if time.monotonic() > deadline:
                    raise RaysearchError(
                        f"Cannot {verb} {self}: the storage has been unavailable for "
                        f"{RETRY_TIMEOUT_SECONDS:.0f} seconds ({error})."
                    ) from error
            # Jitter desynchronizes the nodes. SystemRandom leaves a user's seeded state unchanged.
            time.sleep(backoff_seconds * random.SystemRandom().uniform(0.5, 1.0))
            backoff_seconds = min(2 * backoff_seconds, MAX_BACKOFF_SECONDS)

    def _is_transient(self, error: OSError) -> bool:
        if self.root and CERTIFICATE_PATTERN.search(str(error)):  # reported as a network error
            return False
        has_transient_message = bool(self.root and TRANSIENT_PATTERN.search(str(error)))
        return has_transient_message or error.errno in TRANSIENT_ERRNOS

    def _get_info(self) -> fs.FileInfo:
        return self.call_with_retry("reach", lambda: self.filesystem.get_file_info(self.path))

    def _write_once(self, data: bytes) -> None:
        if self.is_local:
            _replace_file(Path(self.key), lambda file: file.write(data))
            return
        # An object is visible only when its upload completes, but HDFS needs a rename.
        temporary_path = self.path + (
            TEMPORARY_SUFFIX if self.filesystem.type_name == "hdfs" else ""
        )
        with self.filesystem.open_output_stream(temporary_path, compression=None) as stream:
            stream.write(data)
        if temporary_path != self.path:
            if self.filesystem.get_file_info(self.path).is_file:  # HDFS does not rename onto it
                self.filesystem.delete_file(self.path)
            self.filesystem.move(temporary_path, self.path)

    def _is_bucket_missing(self) -> bool:
        bucket = StoragePath(self.root, "")
        with suppress(OSError):
            file_type = self.root and bucket.filesystem.get_file_info(bucket.path).type
            return file_type == fs.FileType.NotFound
        return False

    def _translate_error(self, verb: str, error: OSError) -> RaysearchError:
        prefix = f"Cannot {verb} {self}"
        if self.root and CERTIFICATE_PATTERN.search(str(error)):
            return InputError(
                f"{prefix}: the server's TLS certificate cannot be verified. Check the host name, "
                "and for S3 set AWS_CA_BUNDLE to the PEM file of its certificate authority."
            )
        is_missing = isinstance(error, FileNotFoundError)
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return RaysearchError(f"{prefix}: the disk is full.")
        is_denied = self.root and DENIED_PATTERN.search(str(error))
        if "NO_SUCH_BUCKET" in str(error) or (
            (is_missing or is_denied) and self._is_bucket_missing()
        ):
            return InputError(f"{prefix}: there is no bucket {self.root}.")
        if is_denied:  # the server's message may contain the access key
            return InputError(f"{prefix}: permission denied. Check the credentials.")
        if is_missing:
            return InputError(f"{prefix}: there is no such file or directory.")
        if isinstance(error, FileExistsError | NotADirectoryError):
            return InputError(f"{prefix}: a part of that path is a file, not a directory.")
        if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS, errno.EISDIR):
            return InputError(f"{prefix}: {os.strerror(error.errno).lower()}.")
        return RaysearchError(f"{prefix}: {os.strerror(error.errno) if error.errno else error}.")


def _replace_file(path: Path, write: Callable[[BinaryIO], object]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{os.urandom(8).hex()}{TEMPORARY_SUFFIX}")
    try:
        with temporary_path.open("wb") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
