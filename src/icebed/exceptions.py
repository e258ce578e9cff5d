"""What icebed says when it cannot use an input, or cannot go on."""

import errno
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

INTERRUPTED = "Interrupted. Run the same command to continue; finished work is kept."
DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
UNWRITABLE_ERRNOS = (errno.EROFS, errno.EACCES, errno.EPERM)


class InputError(ValueError):
    """An error that the user can correct. Its message names the file, the cause and the remedy."""


class FailedResultsError(InputError):
    """Everything has been written, and some glaciers or basins failed."""


class CorruptFileError(OSError):
    """A work file could not be used, and has been removed so that it is made again."""


class IcebedWarning(UserWarning):
    """A caution: something in the inputs or the fit that lowers trust in a result."""


@contextmanager
def convert_os_errors() -> Iterator[None]:
    """A user's file that cannot be read fails its own glacier, and not the job."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename or 'An input'} cannot be read: {error.strerror or error}.") from None


def print_note(text: str) -> None:
    print(f"Note: {text}", file=sys.stderr)


def format_os_error(error: OSError, directory: object) -> str:
    """Return one line that says what to do. `directory` is named where the error names no file."""
    path = os.path.dirname(error.filename) if isinstance(error.filename, str) else directory  # noqa: PTH120
    if error.errno in DISK_FULL_ERRNOS:
        return f"The disk of {path} is full ({error.strerror}). Free some space, and run again to continue."
    if error.errno in UNWRITABLE_ERRNOS:
        remedy = "Change its permissions, or use another directory."
        return f"{error.filename or directory} cannot be written ({error.strerror}). {remedy}"
    return str(error)


def suggest_name(word: str, valid: Iterable[str]) -> str:
    """A question that offers the valid name nearest to `word`."""
    names = {name.lower(): name for name in valid}
    nested = [name for name in names if name.endswith(f".{word.lower()}")]
    return f"Did you mean `{names[(nested or get_close_matches(word.lower(), names, n=1, cutoff=0))[0]]}`?"


def format_list(items: Iterable[object], max_count: int = 12) -> str:
    """The first few items, for a message."""
    words = [str(item) for item in items]
    return ", ".join(words[:max_count]) + (f" and {len(words) - max_count} more" if len(words) > max_count else "")
