"""A remote file that is read by blocks, each fetched once into the cache, so that a second run is offline."""

import io
import shutil
import uuid
from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from icebed.exceptions import InputError
from icebed.files import compute_digest, get_cache_directory, write_text
from icebed.inputs.download import NotFoundError, download_file

BLOCK_BYTES = 2**21


def join_url(base: str, relative: str) -> str:
    """A missing mirror directory is an error, and must not pass for a source that covers nothing."""
    if "://" not in base and not Path(base).is_dir():
        raise InputError(f"The mirror {base} is no directory. Correct its setting in `inputs`.")
    return f"{base.rstrip('/')}/{relative.lstrip('/')}"


def get_cache_path(url: str) -> Path:
    """Return the directory of all that is kept of a remote file."""
    return get_cache_directory() / "sources" / compute_digest(url)


@contextmanager
def open_remote(url: str, *format_errors: type[Exception]) -> Iterator[BinaryIO]:
    """Yield the file. After one of `format_errors` its cache is removed, since it may hold a login page."""
    if "://" not in url and not Path(url).is_file():
        raise NotFoundError(f"{url} does not exist.")
    whole, blocks = _fetch_first_block(url) if "://" in url else Path(url), None
    try:
        with whole.open("rb") if whole else io.BufferedReader(blocks := _BlockReader(url)) as stream:
            yield stream
    except format_errors as error:
        if not (blocks and blocks.error):
            shutil.rmtree(get_cache_path(url), ignore_errors=True)
            raise InputError(f"{url} is not the expected file, and may be a login page: {error}") from None
    if blocks and blocks.error:
        raise blocks.error


def _fetch_first_block(url: str) -> Path | None:
    """Return the whole file's path if the server sends no parts."""
    directory = get_cache_path(url)
    if not (directory / "size").exists() and not (directory / "whole").exists():
        size = download_file(url, received := directory / uuid.uuid4().hex, byte_range=range(BLOCK_BYTES))
        received.replace(directory / ("0" if size else "whole"))
        if size:
            write_text(directory / "size", str(size))
    return None if (directory / "size").exists() else directory / "whole"


class _BlockReader(io.RawIOBase):
    """A failed download ends the file early and is kept in `error`, since GDAL drops the exceptions of a callback."""

    def __init__(self, url: str) -> None:
        self.url, self.directory, self.position = url, get_cache_path(url), 0
        self.size = int((self.directory / "size").read_text())
        self.error: Exception | None = None

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self.position, io.SEEK_END: self.size}[whence]
        return self.position

    def readinto(self, buffer: Buffer) -> int:
        if self.position >= self.size or self.error:
            return 0
        index, offset = divmod(self.position, BLOCK_BYTES)
        try:
            with self._fetch_block(index).open("rb") as block:
                block.seek(offset)
                self.position += (count := block.readinto(buffer))
        except (InputError, OSError) as error:
            self.error, count = error, 0
        return count

    def _fetch_block(self, index: int) -> Path:
        path, part = self.directory / str(index), range(self.size)[index * BLOCK_BYTES :][:BLOCK_BYTES]
        if not path.exists() and download_file(self.url, path, byte_range=part) != self.size:
            shutil.rmtree(self.directory, ignore_errors=True)
            raise InputError(f"{self.url} changed on the server while it was read. Run again.")
        return path
