"""Validating settings, with the first pydantic error converted to an InputError."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from raysearch.errors import InputError, make_unknown_name_error

SettingsModel = TypeVar("SettingsModel", bound=BaseModel)


def validate_settings(
    model_class: type[SettingsModel], settings: Mapping[str, Any]
) -> SettingsModel:
    try:
        return model_class.model_validate(settings)
    except ValidationError as validation_error:
        error = validation_error.errors()[0]
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, InputError):
        raise cause
    location = ".".join(str(part) for part in error["loc"] if part not in ("dict", "list", "float"))
    if error["type"] == "extra_forbidden":
        raise make_unknown_name_error("setting", location, model_class.model_fields)
    if error["type"] == "invalid-json-value":
        raise InputError(
            f"{location} must be a value, a list of choices, or a range such as {{'low': 1, "
            f"'high': 9}}, not {repr(error['input'])[:80]}."
        )
    if cause is not None or error["type"] == "missing":
        raise InputError(f"{location}: {cause or 'this setting is needed'}.")
    raise InputError(f"{location}: {error['msg']}, not {repr(error['input'])[:80]}.")
