"""Opening pyarrow filesystems with bounded timeouts, configured from the environment."""

import os
from dataclasses import dataclass
from datetime import timedelta
from functools import cache

from pyarrow import ArrowException, fs

from raysearch.errors import InputError

CONNECT_TIMEOUT_SECONDS = 3
REQUEST_TIMEOUT_SECONDS = 5
# The GCS client retries for 15 minutes by default. StoragePath has its own retry loop.
GCS_RETRY_SECONDS = 2.0


@dataclass(frozen=True)
class _S3Settings:
    endpoint: str | None
    region: str | None
    access_key: str | None
    ca_bundle: str | None


def get_s3_endpoint() -> str | None:
    """Return the URL of a private S3 server, from the variables that the AWS CLI reads."""
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or None


def open_filesystem(root: str) -> tuple[fs.FileSystem, str]:
    """Return the filesystem of `root` (`scheme://host`, or empty), and the path of `root` in it."""
    settings = _S3Settings(
        endpoint=get_s3_endpoint(),
        region=os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"),
        access_key=os.environ.get("AWS_ACCESS_KEY_ID"),
        ca_bundle=os.environ.get("AWS_CA_BUNDLE"),
    )
    return _create_filesystem(root, settings)


@cache
def _create_filesystem(root: str, settings: _S3Settings) -> tuple[fs.FileSystem, str]:
    if not root:
        return fs.LocalFileSystem(), ""
    scheme, _, bucket = root.partition("://")
    try:
        if scheme == "s3":
            return _create_s3_filesystem(bucket, settings), bucket
        if scheme in ("gs", "gcs"):
            user, _, bucket = bucket.rpartition("@")
            limit = timedelta(seconds=GCS_RETRY_SECONDS)
            return fs.GcsFileSystem(anonymous=user == "anonymous", retry_time_limit=limit), bucket
        filesystem, path = fs.FileSystem.from_uri(f"{root}/")
    except (ArrowException, ImportError) as error:
        raise InputError(f"Cannot open {root}: {error}.") from error
    return filesystem, path.rstrip("/")


def _create_s3_filesystem(bucket: str, settings: _S3Settings) -> fs.FileSystem:
    if settings.endpoint or settings.access_key:
        # Otherwise the AWS SDK asks the cloud's metadata address for a region and a role.
        os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    ca_bundle = os.path.expanduser(settings.ca_bundle) if settings.ca_bundle else None
    if ca_bundle and not os.path.isfile(ca_bundle):
        raise InputError(f"AWS_CA_BUNDLE is {ca_bundle!r}, which is not a file.")
    # resolve_s3_region takes neither an endpoint nor a CA bundle.
    if settings.endpoint or (ca_bundle and settings.region):
        region = settings.region or "us-east-1"
    else:
        region = fs.resolve_s3_region(bucket)
    return fs.S3FileSystem(
        endpoint_override=settings.endpoint,
        region=region,
        tls_ca_file_path=ca_bundle,
        connect_timeout=CONNECT_TIMEOUT_SECONDS,
        request_timeout=REQUEST_TIMEOUT_SECONDS,
        retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),
        allow_delayed_open=True,  # a small file is then one request, not three
    )
