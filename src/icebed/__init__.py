"""A glacier's ice thickness, bed and volume from a DEM, an outline and any radar."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from icebed.api import estimate, find_lakes, get_change, get_sections, run, suggest_profiles
    from icebed.exceptions import IcebedWarning, InputError
    from icebed.files import SNAKEFILE

__version__ = "0.2.0"
__all__ = [
    "SNAKEFILE",
    "IcebedWarning",
    "InputError",
    "estimate",
    "find_lakes",
    "get_change",
    "get_sections",
    "run",
    "suggest_profiles",
]


def __getattr__(name: str) -> object:
    """Import on first use, so that the command and each job start quickly."""
    if name not in __all__:
        raise AttributeError(name)
    module = {"IcebedWarning": "exceptions", "InputError": "exceptions", "SNAKEFILE": "files"}.get(name, "api")
    return getattr(import_module(f"icebed.{module}"), name)
