"""Objects in S3 and the stores that speak its protocol, through Arrow's own client."""

import errno
import os
import secrets
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any, Self

from recsmith.errors import SettingError, suggest
from recsmith.runtime.urls import Url

PARAMETERS = ("endpoint_url", "region", "anonymous")
CONNECT_SECONDS, SILENT_SECONDS, ATTEMPTS = 3, 10, 2
COPY_BYTES = 8 << 20


@dataclass(frozen=True, repr=False)
class S3Path(Url):
    """An object or a prefix, with the methods of `Path` that we use. Failures are `OSError`.

    It is not path-like, so that `open` cannot mistake it for a local folder named "s3:".
    """

    def __post_init__(self) -> None:
        if not self.path[:1].isalnum() or ".." in PurePosixPath(self.path).parts:
            raise SettingError(f"Cannot use {self}; write it as s3://bucket/folder/name.")
        if unknown := [name for name, _ in self.parameters if name not in PARAMETERS]:
            raise SettingError(
                f"An s3:// URL has no parameter {unknown[0]!r}; {suggest(unknown[0], PARAMETERS)}"
            )

    @property
    def filesystem(self) -> Any:
        settings = frozenset(each for each in os.environ.items() if each[0].startswith("AWS_"))
        return _connect(self.bucket, (self.password, settings, os.getpid()))

    @property
    def bucket(self) -> Self:
        return replace(self, path=self.key.partition("/")[0])

    @property
    def endpoint(self) -> str | None:
        usual = os.getenv("AWS_ENDPOINT_URL_S3") or os.getenv("AWS_ENDPOINT_URL")
        return self.get("endpoint_url") or usual

    @property
    def region(self) -> str | None:
        return self.get("region") or os.getenv("AWS_REGION") or os.getenv("AWS_DEFAULT_REGION")

    @property
    def is_anonymous(self) -> bool:
        return self.get("anonymous") == "true"

    @property
    def key(self) -> str:
        """With the bucket, as Arrow names it."""
        return PurePosixPath(self.path).as_posix()

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.path).suffix

    @property
    def parent(self) -> Self:
        return replace(self, path=self.key.rpartition("/")[0] or self.key)

    def __truediv__(self, name: str) -> Self:
        return replace(self, path=f"{self.key}/{name}")

    def resolve(self) -> Self:
        """The same for every spelling of this place."""
        return replace(self, path=self.key, user="", parameters=())

    def exists(self) -> bool:
        return self._type() != "NotFound"

    def has_bucket(self) -> bool:
        try:
            return self.bucket.exists()
        except OSError as error:
            if "ACCESS_DENIED" not in str(error):  # credentials may hold for one prefix only
                raise
            return True

    def is_file(self) -> bool:
        return self._type() == "File"

    def is_dir(self) -> bool:
        return self._type() == "Directory"

    def iterdir(self) -> list[Self]:
        return [replace(self, path=each.path) for each in self._listing(recursive=False)]

    def files(self) -> list[Self]:
        """All the objects under this prefix."""
        found = self._listing(recursive=True)
        return [replace(self, path=each.path) for each in found if each.is_file]

    def open(self, mode: str = "rb") -> Any:
        """For reading. `upload` and `write_bytes` write."""
        try:
            return self.filesystem.open_input_file(self.key)
        except FileNotFoundError:
            raise FileNotFoundError(errno.ENOENT, "No such object", str(self)) from None

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return bytes(file.read())

    def write_bytes(self, content: bytes) -> None:
        """Through a draft, since Arrow stores whatever a stream has got when it is abandoned."""
        draft = self.parent / f".recsmith-{secrets.token_hex(8)}"
        try:
            with self.filesystem.open_output_stream(draft.key) as file:
                file.write(content)
            self.filesystem.copy_file(draft.key, self.key)
        finally:
            with suppress(OSError):
                self.filesystem.delete_file(draft.key)

    def upload(self, source: Path) -> None:
        """For large files under a name that nobody reads yet: a failure may leave a part."""
        with (
            source.open("rb") as file,
            self.filesystem.open_output_stream(self.key, compression=None) as target,
        ):
            shutil.copyfileobj(file, target, COPY_BYTES)

    def download(self, target: Path) -> None:
        with self.open() as file, target.open("wb") as copy:
            shutil.copyfileobj(file, copy, COPY_BYTES)

    def remove_tree(self) -> None:
        self.filesystem.delete_dir(self.key)

    def _type(self) -> str:
        return str(self.filesystem.get_file_info(self.key).type.name)

    def _listing(self, recursive: bool) -> list[Any]:
        from pyarrow.fs import FileSelector

        selector = FileSelector(self.key, allow_not_found=True, recursive=recursive)
        return list(self.filesystem.get_file_info(selector))


@lru_cache(16)
def _connect(bucket: S3Path, cache_key: object) -> Any:
    """Other credentials need another client, and so does a forked child."""
    from pyarrow import fs

    return fs.S3FileSystem(
        access_key=bucket.user if bucket.password else None,
        secret_key=bucket.password or None,
        anonymous=bucket.is_anonymous,
        endpoint_override=bucket.endpoint,
        region=bucket.region or (None if bucket.endpoint else fs.resolve_s3_region(bucket.key)),
        connect_timeout=CONNECT_SECONDS,
        request_timeout=SILENT_SECONDS,
        retry_strategy=fs.AwsStandardS3RetryStrategy(ATTEMPTS),
        allow_delayed_open=True,  # a small object then takes one request
    )
