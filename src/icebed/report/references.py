"""The BibTeX entries of what a result rests on."""

from importlib.resources import files
from typing import Any

KEYS = {
    "consensus": "farinotti2019",
    "millan": "millan2022",
    "hugonnet": "hugonnet2021",
    "itslive": "itslive",
    "glathida": "glathida2019",
    "rgi6": "rgi2017",
    "rgi7": "rgi2023",
}
"""By the name of a published source."""


def select_references(summary: dict[str, Any]) -> str:
    """Return the entries of references.bib for the method and for the published sources that were used."""
    keys = {"icebed", "haq2021", "haeberli1995"} | ({"copernicus"} if "dem" not in summary["row"] else set())
    keys |= {KEYS[source["name"]] for source in summary["inputs"]["sources"] if source["used"]}
    entries = (files("icebed.report") / "references.bib").read_text(encoding="utf-8").strip().split("\n\n")
    selected = [entry for entry in entries if entry.partition("{")[2].partition(",")[0] in keys]
    return "\n\n".join(selected).replace("VERSION", summary["version"])
