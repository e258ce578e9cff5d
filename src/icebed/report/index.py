"""The page of all the glaciers."""

from collections.abc import Sequence
from typing import Any

from icebed.formatting import format_with_interval
from icebed.products.record import Record
from icebed.products.totals import describe_total
from icebed.report.layer_styles import describe_layers
from icebed.report.pages import render_template
from icebed.report.web_layers import simplify_rings

FEW_GLACIERS = 2000
DETAIL, DETAIL_OF_MANY = 150, 12


def render_index(
    records: list[Record],
    summed: list[dict[str, Any]],
    files: list[str],
    reported: set[str],
    catchments: Sequence[dict[str, Any]] = (),
) -> bytes:
    """Failures come first. `reported` are the directories that have a report."""
    texts: dict[str, int] = {}
    detail = DETAIL if len(records) <= FEW_GLACIERS else DETAIL_OF_MANY
    glaciers = [
        _build_entry(record, texts, detail, reported) for record in sorted(records, key=lambda record: record.ok)
    ]
    has_layers = bool(reported) or any(record.has_layers for record in records)
    names = {name for record in records for name in record.layer_statistics or ()} | {"thickness"}
    layers = describe_layers(names | {"lakes"} if has_layers else names)
    data = {"glaciers": glaciers, "cautions": list(texts), "layers": layers}
    on_demand = any(record.ok and record.directory not in reported for record in records)
    return render_template(
        "index.html",
        data=data,
        on_demand=on_demand,
        has_layers=has_layers,
        totals=summed,
        catchments=catchments,
        notes=describe_total(summed[0]),
        files=files,
    )


def _build_entry(record: Record, texts: dict[str, int], detail: float, reported: set[str]) -> dict[str, Any]:
    """Cautions are given by their number in `texts`, since many glaciers have the same."""
    summary = record.summary
    entry = {
        "name": summary["name"],
        "known_as": summary.get("inventory_name"),
        "group": record.group,
        "message": summary.get("message", "").removeprefix(f"{summary['name']}: "),
        "cautions": [texts.setdefault(text, len(texts)) for text in record.cautions],
        "rings": record.outline and simplify_rings(record.outline, detail),
    }
    if record.ok:
        figures = {"area": "area_km2", "mean": "mean_thickness_m", "deepest": "max_thickness_m", "volume": "volume_km3"}
        entry |= {key: float(f"{summary[name]:.7g}") for key, name in figures.items()}
        entry |= {
            "directory": record.directory,
            "statistics": record.layer_statistics,
            "layers": record.has_layers or record.directory in reported,
            "stated": format_with_interval(summary),
            "radar": summary["model"] == "aat",
        }
        entry["report"] = record.directory in reported
    return {key: value for key, value in entry.items() if value}
