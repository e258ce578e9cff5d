"""HTML from templates, with all text escaped."""

from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from icebed.formatting import format_degrees, format_number, format_with_error, format_with_interval, pluralize


@cache
def _build_environment() -> Environment:
    loader = PackageLoader("icebed.report")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {
        each.__name__: each
        for each in (pluralize, format_degrees, format_number, format_with_error, format_with_interval)
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals["leaflet"] = _read_leaflet
    return environment


@cache
def _read_leaflet(suffix: str) -> Markup:
    """The map library's script or style, to put in the page itself so that it works offline."""
    text = (files("xstatic.pkg.leaflet") / "data" / f"leaflet.{suffix}").read_text(encoding="utf-8")
    return Markup(text.partition("//# sourceMappingURL")[0])


def render_template(template: str, **values: Any) -> bytes:
    return _build_environment().get_template(template).render(values).encode()
