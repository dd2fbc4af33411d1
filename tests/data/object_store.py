"""A minimal S3 server on loopback, with the write limits and errors of other object stores."""

import io
import threading
import time
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


class ObjectStore(ThreadingHTTPServer):
    """Serves one bucket. Keys end with "/" for pyarrow's directory markers."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.lock = threading.Lock()
        self.objects = {}
        self.write_counts, self.throttle_counts = Counter(), Counter()
        self.write_times = {}
        self.min_write_interval_seconds = 0.0
        self.error_statuses = []  # the responses to the next requests
        self.request_count = 0

    def handle_error(self, request, client_address):
        pass  # a client that rejects the certificate resets the connection

    def put_object(self, key, body):
        now = time.monotonic()
        if (
            key in self.write_times
            and now < self.write_times[key] + self.min_write_interval_seconds
        ):
            self.throttle_counts[key] += 1
            return 429
        self.objects[key], self.write_times[key] = body, now
        self.write_counts[key] += 1
        return 200

    def format_listing(self, prefix):
        entries = {}
        for key in sorted(key for key in self.objects if key.startswith(prefix)):
            name, slash, _ = key.removeprefix(prefix).partition("/")
            entries[name] = (
                f"<CommonPrefixes><Prefix>{prefix}{name}/</Prefix></CommonPrefixes>"
                if slash
                else f"<Contents><Key>{key}</Key><Size>{len(self.objects[key])}</Size></Contents>"
            )
        content = f"<KeyCount>{len(entries)}</KeyCount>{''.join(entries.values())}"
        return f"<ListBucketResult>{content}</ListBucketResult>".encode()


class RequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_request(self):
        body = self._read_body()
        with self.server.lock:
            status, content = self._build_response(body)
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = handle_request

    def log_message(self, *_):
        pass

    def _read_body(self):
        if "chunked" in self.headers.get("Transfer-Encoding", ""):
            body = decode_chunks(self.rfile)
        else:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        is_aws_chunked = "aws-chunked" in self.headers.get("Content-Encoding", "")
        return decode_chunks(io.BytesIO(body)) if is_aws_chunked else body

    def _build_response(self, body):
        store, url = self.server, urlsplit(self.path)
        key = unquote(url.path[1:].partition("/")[2])
        store.request_count += 1
        if store.error_statuses:
            return store.error_statuses.pop(0), b""
        if self.command == "PUT":
            return store.put_object(key, body), b""
        if self.command == "DELETE":
            store.objects.pop(key, None)
            return 204, b""
        if not key:
            return 200, store.format_listing(parse_qs(url.query).get("prefix", [""])[0])
        return (200, store.objects[key]) if key in store.objects else (404, b"")


def decode_chunks(stream):
    body = b""
    while size := int(stream.readline(), 16):
        body += stream.read(size + 2)[:-2]
    stream.readline()
    return body


@contextmanager
def serve_object_store(monkeypatch, tls_context=None):
    """Start a store, and point the S3 variables at it."""
    with ObjectStore() as store:
        if tls_context:
            store.socket = tls_context.wrap_socket(store.socket, server_side=True)
        endpoint = f"{'https' if tls_context else 'http'}://127.0.0.1:{store.server_port}"
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", endpoint)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test-key")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test-secret")
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("AWS_CA_BUNDLE", raising=False)
        threading.Thread(target=store.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield store
        finally:
            store.shutdown()
