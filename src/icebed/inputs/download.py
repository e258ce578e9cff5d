"""Fetching a file whole or not at all."""

import shutil
from collections.abc import Callable
from pathlib import Path

import requests
from requests.adapters import HTTPAdapter
from tenacity import retry, retry_if_exception_type, stop_after_attempt
from urllib3 import Retry

from icebed.exceptions import InputError
from icebed.files import compute_checksum, write_atomically

RETRY = Retry(total=6, connect=2, backoff_factor=1, status_forcelist=(429, 500, 502, 503, 504))
"""It waits for a minute in all, or as long as Retry-After says."""
TIMEOUT_S = 60


class NotFoundError(InputError):
    """The server has no such file."""


def download_verified(url: str, path: Path, sha256: str) -> None:
    def validate_file(received: Path) -> str:
        return "" if (found := compute_checksum(received)) == sha256 else f"has the SHA-256 {found}, not {sha256}"

    download_file(url, path, validate_file)


def download_file(
    url: str, path: Path, validate_file: Callable[[Path], str] = lambda _: "", byte_range: range | None = None
) -> int | None:
    """Fetch a file from a server or, where `url` is a path, from a directory.

    Args:
        validate_file: Returns what is wrong with the received file, if anything. Only a valid one is kept.
        byte_range: The part that is requested. A server may send the whole file instead.

    Returns:
        The size of the whole file if only a part was received, and else None.
    """
    with write_atomically(path) as temporary:
        try:
            size = _stream_to_file(url, temporary, byte_range) if "://" in url else _copy_file(Path(url), temporary)
        except requests.RequestException as error:
            raise InputError(f"{url} could not be fetched: {error}") from None
        if problem := validate_file(temporary):
            raise InputError(f"{url} {problem}.")
    return size


def _copy_file(source: Path, path: Path) -> int | None:
    if not source.is_file():
        raise NotFoundError(f"{source} does not exist.")
    shutil.copyfile(source, path)
    return None


# urllib3 retries only until the body starts.
@retry(
    retry=retry_if_exception_type(requests.exceptions.ChunkedEncodingError), stop=stop_after_attempt(4), reraise=True
)
def _stream_to_file(url: str, path: Path, byte_range: range | None) -> int | None:
    headers = {"Range": f"bytes={byte_range[0]}-{byte_range[-1]}", "Accept-Encoding": "identity"} if byte_range else {}
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=RETRY))
        response = session.get(url, headers=headers, stream=True, timeout=TIMEOUT_S)
        if response.status_code == requests.codes.not_found:
            raise NotFoundError(f"{url} does not exist.")
        response.raise_for_status()
        with path.open("wb") as stream:
            stream.writelines(response.iter_content(1 << 20))
    is_part = response.status_code == requests.codes.partial_content
    return int(response.headers["Content-Range"].rpartition("/")[2]) if is_part else None
