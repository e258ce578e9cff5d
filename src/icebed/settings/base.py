"""What all settings share: their bounds, and how an error in them is told."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from icebed.exceptions import suggest_name

Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]
Layers = Annotated[str, Field(pattern=r"^([1-9]\d*[TSL]-)*1[TSL]$")]


class Strict(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        validate_default=True,  # So that a default of 5 is stored as 5.0, as it is after a job has read it back.
    )


def list_names(model: type[BaseModel], prefix: str = "") -> list[str]:
    """The dotted name of every setting and group."""
    found = []
    for name, field in model.model_fields.items():
        found.append(prefix + name)
        if isinstance(field.default, BaseModel):
            found += list_names(type(field.default), f"{prefix}{name}.")
    return found


def explain_errors(error: ValidationError, model: type[BaseModel]) -> str:
    """Each error in a sentence, with the nearest valid name for an unknown one."""
    sentences = []
    for detail in error.errors():
        name = ".".join(str(part) for part in detail["loc"])
        cause = detail["msg"].removeprefix("Value error, ")
        if detail["type"] == "extra_forbidden" and name in list_names(model):
            sentences.append(f"Write `{name}` as nested keys, not with dots.")
        elif detail["type"] == "extra_forbidden":
            sentences.append(f"`{name}` is unknown. {suggest_name(name, list_names(model))}")
        elif not name:
            sentences.append(f"{cause[0].upper()}{cause[1:]}.")
        elif detail["type"] == "missing":
            sentences.append(f"`{name}` is empty.")
        else:
            sentences.append(f"`{name}` is {detail['input']!r}: {cause}.")
    return " ".join(sentences)
