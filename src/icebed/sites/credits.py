"""Which priors and published sources a site rests on, and their credits."""

from dataclasses import replace

import numpy as np

from icebed.exceptions import InputError
from icebed.inputs.published import CREDITS, format_credit
from icebed.inputs.sheet import Glacier
from icebed.physics.priors import PRIOR_PREFIX
from icebed.physics.thickness import apply_physics
from icebed.records.site import Site
from icebed.settings.calibration import Physics

MAX_LEVEL_RATIO = 7
"""A prior further than this factor from the physics is in another unit, or is no thickness."""
MIN_JUDGED_FRACTION = 0.2
"""Of the ice. A prior on less may hold only the thin edge of a neighbour's map, and has little weight."""


def check_priors(site: Site, glacier: Glacier, published: dict[tuple[str, str], str], settings: Physics) -> Site:
    """Refuse a user's prior that is no plausible thickness, and leave out a published one. Record the sources.

    `published` has the key in `site.layers` of each published source that has values on the ice.
    """
    cautions, layers = {}, dict(site.layers)
    weights = apply_physics(site, settings).prior_weights if glacier.prior else {}
    for key in [key for key in layers if key.startswith(PRIOR_PREFIX)]:
        name = key.removeprefix(PRIOR_PREFIX)
        ratio = weights[name].level_ratio
        if abs(np.log(ratio)) > np.log(MAX_LEVEL_RATIO) and np.isfinite(layers[key]).mean() > MIN_JUDGED_FRACTION:
            text = f"The prior `{name}` is {ratio:.2g} times as thick as the estimate without it"
            if key not in published.values():
                raise InputError(f"{text}. It must be an ice thickness in metres.")
            cautions[f"Prior `{name}` not used"] = f"{text}, so it was not used."
            del layers[key]
    sources = []
    for source in glacier.fetched:
        layer = published.get((source.column, source.name))
        is_used = layer in layers or source.column == "outline"
        sources.append(
            {"column": source.column, "name": source.name, "used": is_used, "layer": layer}
            | CREDITS[source.name]._asdict()
        )
    return replace(site, layers=layers, facts=site.facts | {"sources": sources}, cautions=site.cautions | cautions)


def add_credits(site: Site) -> Site:
    """Return the finished site with the credit of each source that it uses, and a caution for any column with none."""
    has_radar = bool(site.radar) or any(other.radar for other in site.touching)
    sources = [each | {"used": has_radar} if each["column"] == "gpr" else each for each in site.facts["sources"]]
    credits = [site.facts["credit"], *(format_credit(each["name"]) for each in sources if each["used"])]
    cautions = {}
    for each in sources:
        column, name = each["column"], each["name"]
        is_replaced = column == "velocity" and "velocity" in site.layers
        # Few glaciers have radar, so its absence is only recorded.
        if not (each["used"] or is_replaced or column == "gpr" or f"Prior `{name}` not used" in site.cautions):
            cautions[f"Not covered by `{name}` ({column})"] = (
                f"The source `{name}` does not cover this glacier, so it gave no `{column}`."
            )
    facts = {"sources": sources, "credit": "\n".join(dict.fromkeys(filter(None, credits))) or None}
    return replace(site, facts=site.facts | facts, cautions=site.cautions | cautions)
