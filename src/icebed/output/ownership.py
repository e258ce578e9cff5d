"""icebed replaces and removes only files that it wrote. Each directory keeps a list of them."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from icebed.exceptions import InputError, format_list
from icebed.files import split_variable, write_atomically, write_text

MANIFEST = ".icebed-files"


def read_manifest(directory: Path) -> set[str]:
    manifest = directory / MANIFEST
    names = manifest.read_text(encoding="utf-8").splitlines() if manifest.exists() else []
    return {name for name in names if name and not Path(name).is_absolute() and ".." not in Path(name).parts}


def check_no_unmanaged_files(directory: Path, names: Collection[str]) -> None:
    """Raise if writing any of the names would replace something else's file."""
    if not directory.exists():
        return
    ours = read_manifest(directory) if directory.is_dir() else set()
    foreign = [directory / name for name in names if name not in ours and os.path.lexists(directory / name)]
    foreign += [p for name in names for p in [(directory / name).parent] if p.is_file()][:1]
    if foreign:
        raise InputError(
            f"{format_list(foreign, 3)} would be replaced, and icebed did not write it. "
            "Move it, or choose another results directory or name."
        )


def check_inputs_not_results(output_directory: Path, sources: Collection[str], directories: Collection[str]) -> None:
    """Raise if a run would replace its own input, such as a sections.gpkg that the user has edited in place.

    The results, one of their directories, or the input itself may be a link.
    """
    if not output_directory.is_dir():
        return
    root, requested = output_directory.resolve(), set(directories)
    with os.scandir(output_directory) as entries:
        written = {
            os.path.realpath(e) if e.is_symlink() else f"{root}/{e.name}" for e in entries if e.name in requested
        }
    written.add(str(root))
    real_directory = cache(Path.resolve)
    for path in (Path(split_variable(source)[0]) for source in sources):
        for real in {real_directory(path.parent) / path.name, *([path.resolve()] if path.is_symlink() else [])}:
            for directory in real.parents[:2]:
                if str(directory) in written and real.relative_to(directory).as_posix() in read_manifest(directory):
                    raise InputError(
                        f"{path} is an input, and also a result that this run replaces. Copy it elsewhere."
                    )


def replace_files(directory: Path, files: Mapping[str, bytes | Path]) -> None:
    """Make these the only files of icebed's in the directory."""
    check_no_unmanaged_files(directory, files)
    for name in read_manifest(directory) - files.keys():
        (directory / name).unlink(missing_ok=True)
        if "/" in name:
            with suppress(OSError):
                (directory / name).parent.rmdir()
    _write_files(directory, files, listed=files)


def add_files(directory: Path, files: Mapping[str, bytes | Path]) -> None:
    """Keep icebed's other files in the directory."""
    check_no_unmanaged_files(directory, files)
    _write_files(directory, files, listed=read_manifest(directory) | files.keys())


def _write_files(directory: Path, files: Mapping[str, bytes | Path], listed: Collection[str]) -> None:
    """The manifest first, then the files in order. A path is moved into place."""
    write_text(directory / MANIFEST, "\n".join(sorted(listed)))
    for name, content in files.items():
        with write_atomically(directory / name) as temporary:
            content.replace(temporary) if isinstance(content, Path) else temporary.write_bytes(content)
