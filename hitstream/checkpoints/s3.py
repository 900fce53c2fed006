"""A prefix in an S3-compatible store. Its address and credentials are found as the AWS CLI finds them."""

import errno
import io
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, Final

import boto3
from boto3.s3.transfer import TransferConfig
from botocore import exceptions
from botocore.config import Config

from hitstream.checkpoints.format import Source
from hitstream.checkpoints.stores import UNFINISHED, Pieces, Store

CLIENT: Final = Config(
    connect_timeout=3,  # a model stands still while it saves
    read_timeout=15,
    retries={"mode": "standard", "total_max_attempts": 3},
    # A checkpoint has its own checksums, and many stores lack Amazon's newer ones.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)
UPLOAD: Final = TransferConfig(multipart_chunksize=16 << 20, max_concurrency=4)
UPLOAD.max_in_memory_upload_chunks = 4
PASSING: Final = (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError)


class Bucket(Store):
    def __init__(self, url: str) -> None:
        self.path = url
        self._bucket, _, prefix = url.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix}/" if prefix else ""
        with _as_os_errors():
            self._client = boto3.Session().client("s3", config=CLIENT)

    def names(self) -> list[str]:
        with _as_os_errors():
            keys = [found["Key"] for found in self._listed("list_objects_v2", "Contents", self._prefix)]
            keys += [upload["Key"] + UNFINISHED for upload in self._uploads("")]
        return [key.removeprefix(self._prefix) for key in keys]

    @contextmanager
    def open(self, name: str) -> Iterator[tuple[Source, int]]:
        with _as_os_errors():
            found = self._client.get_object(**self._place(name))
            with closing(found["Body"]) as body:
                yield _reader(body.iter_chunks(1 << 20)), found["ContentLength"]

    def write(self, name: str, pieces: Pieces) -> None:
        with _as_os_errors():
            self._client.upload_fileobj(_reader(pieces), **self._place(name), Config=UPLOAD)

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError), _as_os_errors():
            if name.endswith(UNFINISHED):
                for upload in self._uploads(name := name.removesuffix(UNFINISHED)):
                    self._client.abort_multipart_upload(**self._place(name), UploadId=upload["UploadId"])
                return
            # A bucket with versions would only hide the object. A write that was retried may have left several.
            while (version := self._client.head_object(**self._place(name)).get("VersionId")) not in (
                None,
                "null",
            ):
                self._client.delete_object(**self._place(name), VersionId=version)
            self._client.delete_object(**self._place(name))

    def _place(self, name: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + name}

    def _uploads(self, name: str) -> list[dict[str, Any]]:
        return self._listed("list_multipart_uploads", "Uploads", self._prefix + name)

    def _listed(self, call: str, field: str, prefix: str) -> list[dict[str, Any]]:
        pages = self._client.get_paginator(call).paginate(Bucket=self._bucket, Prefix=prefix, Delimiter="/")
        return [entry for page in pages for entry in page.get(field, ())]


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except exceptions.ClientError as error:
        status, number = error.response["ResponseMetadata"]["HTTPStatusCode"], errno.EIO
        if status >= 500:
            number = errno.ECONNABORTED
        elif status == 404 and error.response["Error"].get("Code") != "NoSuchBucket":
            number = errno.ENOENT
        raise OSError(number, str(error)) from None
    except (exceptions.BotoCoreError, ValueError) as error:
        raise OSError(errno.ECONNABORTED if isinstance(error, PASSING) else errno.EIO, str(error)) from None


def _reader(pieces: Pieces) -> io.BufferedReader:
    return io.BufferedReader(_Joined(pieces))


class _Joined(io.RawIOBase):
    def __init__(self, pieces: Pieces) -> None:
        self._pieces, self._rest = filter(len, pieces), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size
