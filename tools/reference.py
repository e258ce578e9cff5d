"""The references of the settings and of the calibration, made from the classes that check them."""

from functools import reduce

from pydantic import BaseModel

from icebed.files import BUNDLE, write_text
from icebed.settings import PRESETS, Settings, is_calibration, resolve_settings
from icebed.settings.base import list_names
from icebed.settings.calibration import CALIBRATION_VERSION

NOTICE = "<!-- Made by `make reference` from src/icebed. Do not edit. -->"
SETTINGS = """# Settings

Set these in config/config.yaml, in a file named by `--configfile`, or with `--config`. A dotted name is a nested key:
`training.runs` is `training: {runs: 5}`. A method's column is blank where it equals the first. The fitted constants and
the solver's internals are in [the calibration](calibration.md).
"""
CALIBRATION = f"""# Calibration, version {CALIBRATION_VERSION}

These are the fitted constants and the solver's internals. [The accuracy](accuracy.md) was measured with them, and each
summary.json records their version and values. A config can override any of them as it does a [setting](settings.md),
but the stated errors then no longer hold.

H is a typical thickness for the glacier's area: see [the method](method.md#basins).
"""


def build_reference_files() -> dict[str, str]:
    """Return the pages by their paths in a checkout."""
    presets = {method: resolve_settings({"method": method}) for method in PRESETS}
    header = f"| Name | {' | '.join(presets)} | Meaning |\n|---|{'---|' * len(presets)}---|"
    pages = {"settings": [NOTICE, SETTINGS, header], "calibration": [NOTICE, CALIBRATION, header]}
    for name in list_names(Settings):
        *groups, last = name.split(".")
        values = [settings.get_value(name) for settings in presets.values()]
        if not isinstance(values[0], BaseModel):
            shown = [f"`{v}`" if v is not None and (not i or v != values[0]) else "" for i, v in enumerate(values)]
            meaning = type(reduce(getattr, groups, Settings())).model_fields[last].description
            row = f"| `{name}` | {' | '.join(shown)} | {meaning} |"
            pages["calibration" if is_calibration(name) else "settings"].append(row)
    return {f"docs/{page}.md": "\n".join(lines) + "\n" for page, lines in pages.items()}


if __name__ == "__main__":
    for path, text in build_reference_files().items():
        write_text(BUNDLE / path, text)
