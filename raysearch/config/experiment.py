"""An experiment: every setting that decides a run's result, validated."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    field_validator,
    model_validator,
)

from raysearch.algorithms.search import resolve_algorithm_settings
from raysearch.algorithms.space_objects import list_object_placeholders
from raysearch.config.entry_names import expand_entry_names
from raysearch.data.options import ReadOptions
from raysearch.data.steps import Step
from raysearch.errors import InputError, make_unknown_name_error
from raysearch.evaluation.metrics import METRICS
from raysearch.models import MODELS

MAX_EVALUATIONS = 10_000_000
BOOLEAN_SETTINGS = (
    "automatic",
    "published",
    "compare",
    "verbose",
    "deterministic",
    "shared_search",
)
Item = TypeVar("Item")


def _as_list(value: object) -> object:
    return [] if value is None else [value] if isinstance(value, str | int | Mapping) else value


OneOrMany = Annotated[list[Item], BeforeValidator(_as_list)]
Label = Annotated[str, Field(pattern=r"^\w[\w.+-]{0,59}$")]  # it becomes a directory name
Evaluations = Annotated[int, Field(ge=1, le=MAX_EVALUATIONS)]
# By parameter: a range {low, high, log, step, integer}, a list of choices, or a fixed value.
SpaceSpec = dict[str, JsonValue]
# By parameter, the values of each parent for which it is active.
Conditions = dict[str, dict[str, JsonValue]]
Mode = Literal["min", "max"]
FUNCTION_SETTINGS = (
    "constraints",
    "max_steps",
    "pruner",
    "points_to_evaluate",
    "evaluated_rewards",
)


def is_placeholder(reference: str) -> bool:
    """Whether `reference`, such as `<train>`, stands for an object that only the caller has."""
    return reference.startswith("<")


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _validate_keys(cls, raw_value: Any) -> Any:
        if isinstance(raw_value, str) and "name" in cls.model_fields:
            return {"name": raw_value}
        if isinstance(raw_value, Mapping) and cls.model_config["extra"] == "forbid":
            for key in raw_value.keys() - cls.model_fields.keys():
                raise make_unknown_name_error("setting", key, cls.model_fields)
            for key, value in raw_value.items():  # pydantic would take true for the number 1
                if isinstance(value, bool) and key not in BOOLEAN_SETTINGS:
                    raise InputError(f"{key} takes a value, not {str(value).lower()}.")
        return raw_value


class SearcherSpec(Settings):
    """A searcher's `name`, with its constants as further keys."""

    model_config = ConfigDict(extra="allow")

    name: str
    label: Label | None = None

    @property
    def constants(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    @model_validator(mode="after")
    def _validate_name(self) -> Self:
        self.name = self.name.strip().lower()
        resolve_algorithm_settings(self.name, self.constants)
        return self


class ModelSpec(Settings):
    name: str | None = None
    estimator: str | None = None
    label: Label | None = None
    space: SpaceSpec = {}
    conditions: Conditions = {}
    starts: OneOrMany[dict[str, JsonValue]] | None = None
    searchers: OneOrMany[SearcherSpec] = []
    evaluations: Evaluations | None = None
    preparations: OneOrMany[str] = []  # labels of the experiment's preparations; empty for all

    @property
    def source(self) -> str:
        return self.name or self.estimator or ""

    @model_validator(mode="after")
    def _validate_name(self) -> Self:
        if (self.name is None) == (self.estimator is None):
            raise InputError("A model needs either a `name` or an `estimator`, and not both.")
        if self.name is not None:
            self.name = self.name.strip().lower()
            if self.name not in MODELS:
                raise make_unknown_name_error("model", self.name, MODELS)
        elif self.estimator in MODELS:
            raise InputError(f"`estimator` takes an import path. Use `name: {self.estimator}`.")
        return self


class Experiment(Settings, ReadOptions):
    model_config = ConfigDict(frozen=False)

    title: str | None = None
    data: str | None = None
    target: str | None = None
    drop: OneOrMany[str] = []
    keep: OneOrMany[str] = []
    categories: OneOrMany[str] = []
    group: str | None = None
    order_by: str | None = None
    weight: str | None = None
    id: str | None = None
    task: Literal["regression", "classification"] | None = None

    preparation: OneOrMany[Step] = []
    preparations: dict[Label, OneOrMany[Step]] = {}
    models: Annotated[OneOrMany[ModelSpec], BeforeValidator(expand_entry_names)] = []
    automatic: bool | None = None

    objective: str | None = None
    space: SpaceSpec = {}
    mode: Mode | list[Mode] = "min"
    conditions: Conditions = {}
    constraints: dict[str, JsonValue] = {}
    max_steps: Annotated[int, Field(ge=1)] | None = None
    pruner: Literal["surrogate", "asha", "none"] | None = None
    points_to_evaluate: OneOrMany[dict[str, JsonValue]] = []
    evaluated_rewards: list[JsonValue] = []
    warm_start: str | None = None

    searchers: OneOrMany[SearcherSpec] = []
    evaluations: Evaluations | None = None
    time: Annotated[float, Field(gt=0)] | None = None
    stop_at: float | None = None
    published: bool = False
    in_flight: Annotated[int, Field(ge=1, le=10_000)] | None = None
    deterministic: bool | None = None
    trial_timeout: Annotated[float, Field(gt=0, le=10**9)] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0

    metric: str | list[str] | None = None
    folds: int | Literal["loo"] = 5
    outer_folds: int | Literal["loo"] = 5
    test: Annotated[float, Field(gt=0)] | None = None
    test_rows: Literal["random", "last"] = "random"
    repeats: Annotated[int, Field(ge=1, le=1000)] = 1
    compare: bool = False
    # Resolved on a long table. Otherwise, and in an earlier format, `sample_rows` stays None.
    sample_rows: OneOrMany[Annotated[int, Field(ge=100)]] | None = None
    validation_rows: Annotated[int, Field(ge=1)] | None = None
    shared_search: bool | None = None

    cpus: Annotated[int, Field(ge=1, le=10_000)] = 1
    gpus: Annotated[float, Field(ge=0)] = 0

    @field_validator("folds", "outer_folds", mode="before")
    @classmethod
    def _validate_fold_count(cls, raw_value: object, field: Any) -> object:
        text = str(raw_value).strip().lower()
        allows_zero = field.field_name == "outer_folds"
        if text == "loo" or (text.isdecimal() and (int(text) > 1 or (allows_zero and text == "0"))):
            return text
        choices = "0, " * allows_zero + "2 or more, or loo for leave-one-out"
        raise InputError(f"{field.field_name} must be {choices}, not {raw_value!r}.")

    @field_validator("mode", mode="before")
    @classmethod
    def _validate_mode(cls, raw_value: object) -> object:
        modes = raw_value if isinstance(raw_value, list | tuple) else [raw_value]
        if any(mode not in ("min", "max") for mode in modes):
            raise InputError(f"mode must be 'min', 'max' or a list of them, not {raw_value!r}.")
        return raw_value

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if self.objective is not None:
            if self.data or self.target or self.models or self.compare or not self.space:
                raise InputError("An `objective` takes a `space`, and no table, target or models.")
            return self
        if self.target is None:
            raise InputError("Name the column to estimate, with --target or `target:`.")
        if self.space or self.mode != "min":
            raise InputError("`space` goes under a model; with `mode`, it is for an `objective`.")
        if self.conditions:
            raise InputError("With a table, `conditions` goes under a model, beside its `space`.")
        for name in FUNCTION_SETTINGS:
            if getattr(self, name):
                raise InputError(f"`{name}` is for an `objective`, not for a table.")
        if isinstance(self.metric, list):
            raise InputError(f"A table takes one `metric`, not the list {self.metric}.")
        if self.metric is not None:
            self.metric = self.metric.strip().lower()
            if self.metric not in METRICS:
                raise make_unknown_name_error("metric", self.metric, METRICS)
        for name in {name for model in self.models for name in model.preparations}:
            if name not in self.preparations:
                raise make_unknown_name_error("preparation", name, self.preparations)
        if self.compare and not (self.outer_folds or self.test):
            raise InputError("A comparison needs held-out rows, so outer_folds cannot be 0.")
        return self

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions(**{name: getattr(self, name) for name in ReadOptions.model_fields})

    @property
    def metrics(self) -> list[str]:
        """The metrics to optimise. Only an `objective` can have several."""
        return self.metric if isinstance(self.metric, list) else [self.metric or ""]

    @property
    def primary_metric(self) -> str:
        """The metric that a trial's `score` holds."""
        return self.metrics[0]

    @property
    def modes(self) -> list[Mode]:
        """The direction of each of an `objective`'s `metrics`."""
        return self.mode if isinstance(self.mode, list) else [self.mode] * len(self.metrics)

    @property
    def user_code(self) -> list[str]:
        """The import paths and placeholders of the user code that this experiment runs."""
        references = [self.objective, *(model.estimator for model in self.models)]
        if not any(references):
            return []  # it is asked for every batch, and a built-in model takes no objects
        spaces = [self.space, self.points_to_evaluate, *([m.space, m.starts] for m in self.models)]
        objects = dict.fromkeys(list_object_placeholders(spaces))
        return [*(reference for reference in references if reference is not None), *objects]

    @property
    def import_paths(self) -> list[str]:
        return [reference for reference in self.user_code if not is_placeholder(reference)]

    @property
    def placeholders(self) -> list[str]:
        return list(filter(is_placeholder, self.user_code))

    @property
    def thread_count(self) -> int:
        """The threads of numerical libraries in each worker."""
        return self.cpus

    @property
    def isolates_trials(self) -> bool:
        """Whether every trial must run in a process that can crash or be killed."""
        return bool(self.user_code or self.trial_timeout)

    @property
    def is_always_ordered(self) -> bool:
        return bool(self.deterministic or self.published)

    @property
    def all_steps(self) -> list[Step]:
        return [
            *self.preparation,
            *(step for steps in self.preparations.values() for step in steps),
        ]

    def get_steps(self, preparation: str) -> list[Step]:
        return [*self.preparation, *self.preparations.get(preparation, [])]


class Execution(Settings):
    """Where a run executes. It is not stored, so a run can resume elsewhere."""

    engine: Literal["auto", "ray", "local"] = "auto"
    workers: Annotated[int, Field(ge=1, le=10_000)] | None = None
    address: str | None = None
    verbose: bool = False

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if self.address is not None and self.engine == "local":
            raise InputError("--address names a Ray cluster, which --engine local would not use.")
        return self
