"""Encodings for a Searcher's saved state."""

import base64
import math
from collections.abc import Mapping
from dataclasses import astuple
from typing import Any

from ray import cloudpickle

from raysearch.algorithms.goals import Outcome
from raysearch.algorithms.space import Choice, Space

STATE_FORMAT, READABLE_FORMATS = 2, (1, 2)


def summarize_space(space: Space) -> list[list[Any]]:
    """Return a JSON-compatible signature of `space`. A choice contributes only its size."""
    return [
        [name, dimension.cardinality]
        if isinstance(dimension, Choice)
        else [name, *(float(field or 0) for field in astuple(dimension))]
        for name, dimension in space.dimensions.items()
    ]


def serialize_object(value: Any) -> str:
    return base64.b64encode(cloudpickle.dumps(value)).decode()


def deserialize_object(text: str) -> Any:
    return cloudpickle.loads(base64.b64decode(text))


def encode_outcome(outcome: Outcome) -> dict[str, Any]:
    """Return the keys of a log event for `outcome`, with None for a value that is not finite."""
    losses, violations = ([v if math.isfinite(v) else None for v in part] for part in outcome)
    is_scalar = len(losses) == 1 and not violations
    return {"score": losses[0]} if is_scalar else {"losses": losses, "violations": violations}


def decode_outcome(event: Mapping[str, Any]) -> Outcome:
    parts = ([event["score"]], []) if "score" in event else (event["losses"], event["violations"])
    return Outcome(*(tuple(math.nan if v is None else v for v in part) for part in parts))
