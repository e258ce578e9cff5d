"""A batch's work file: one pickled value for each glacier, read one at a time."""

import logging
import pickle
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from icebed.exceptions import CorruptFileError, InputError
from icebed.files import write_atomically

log = logging.getLogger("icebed")


@dataclass(frozen=True)
class Failure:
    """Stands for a glacier's value in every stage after the one that failed."""

    message: str


class Store:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        with self._remove_if_corrupt():
            self.archive = zipfile.ZipFile(path)

    def __getitem__(self, key: str) -> Any:
        with self._remove_if_corrupt():
            return pickle.loads(self.archive.read(key))

    def __bool__(self) -> bool:
        return bool(self.archive.infolist())

    def clear(self) -> None:
        """Replace the file by an empty store, whose values a later job computes again."""
        with open_writer(self.path):
            pass

    @contextmanager
    def _remove_if_corrupt(self) -> Iterator[None]:
        try:
            yield
        except zipfile.BadZipFile, EOFError, KeyError, pickle.UnpicklingError:
            self.path.unlink(missing_ok=True)
            raise CorruptFileError(f"{self.path} was corrupt, and has been removed. Run again to remake it.") from None


@contextmanager
def open_writer(path: str | Path) -> Iterator[Callable[[str, Any], None]]:
    """Yield a function that adds a value, or a file's bytes as they are. The store appears once all are in."""
    with write_atomically(Path(path)) as temporary, zipfile.ZipFile(temporary, "w") as archive:

        def add_value(key: str, value: Any) -> None:
            with archive.open(key, "w", force_zip64=True) as stream:
                stream.write(value) if isinstance(value, bytes) else pickle.dump(value, stream, pickle.HIGHEST_PROTOCOL)

        yield add_value


def call_or_capture_failure(key: str, function: Callable[..., Any], *values: Any) -> Any:
    """Return the function's value, or a `Failure`. Errors of the machine are raised, so that the job is retried."""
    if failure := next((value for value in values if isinstance(value, Failure)), None):
        return failure
    try:
        return function(*values)
    except InputError as error:
        log.warning("%s: %s", key, error)
        return Failure(str(error))
    except OSError, MemoryError, ImportError:
        raise
    except Exception as error:
        log.exception("%s failed", key)
        return Failure(f"Internal error: {error!r}. Please report it, with the log of this batch.")
