"""The preparation steps that an experiment can list."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from raysearch.errors import make_unknown_name_error


class StepSpec(BaseModel):
    """A step's settings, which are its transformer's arguments."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _validate_keys(cls, settings: Any) -> Any:
        for key in settings if isinstance(settings, dict) else ():
            if key not in cls.model_fields:
                raise make_unknown_name_error(
                    f"{settings.get('step', 'step')} setting", key, cls.model_fields
                )
        return settings

    def get_referenced_columns(self) -> list[str]:
        return []


class PerUnitStep(StepSpec):
    """Divide `columns`, and the target, by a size such as length or floor area.

    Parameters
    ----------
    by : str
        The divisor column. It must be positive, and remains a feature.
    columns : list of str, default=[]
        The features to divide.
    target : bool, default=True
        Whether to divide the target. Predictions are multiplied back into totals.

    Examples
    --------
    >>> PerUnitStep(by="length", columns=["earthwork"]).get_referenced_columns()
    ['length', 'earthwork']
    """

    step: Literal["per_unit"] = "per_unit"
    by: str
    columns: list[str] = []
    target: bool = True

    def get_referenced_columns(self) -> list[str]:
        return [self.by, *self.columns]


class RebaseStep(StepSpec):
    """Multiply `columns`, and the target, by `base` / `index`, where `index` is a price index."""

    step: Literal["rebase"] = "rebase"
    index: str
    base: PositiveFloat | None = None
    columns: list[str] = []
    target: bool = True

    def get_referenced_columns(self) -> list[str]:
        return [self.index, *self.columns]


class OrdinalStep(StepSpec):
    """Encode each column's labels as integers from 1, in the order listed."""

    step: Literal["ordinal"] = "ordinal"
    columns: dict[str, Annotated[list[str], Field(min_length=1)]] = Field(min_length=1)

    def get_referenced_columns(self) -> list[str]:
        return list(self.columns)


class OutliersStep(StepSpec):
    """Exclude from training the rows whose `column`, or target, is outside the Tukey fences."""

    step: Literal["outliers"] = "outliers"
    column: str | None = None
    whisker: PositiveFloat = 1.5

    def get_referenced_columns(self) -> list[str]:
        return [self.column] if self.column else []


class ScaleStep(StepSpec):
    """Z-scores, or min-max scaling to `low` and `high`."""

    step: Literal["scale"] = "scale"
    method: Literal["zscore", "minmax"] = "zscore"
    low: float = 0.0
    high: float = 1.0

    @model_validator(mode="after")
    def _validate_range(self) -> Self:
        if self.low >= self.high:
            raise ValueError(f"low must be below high, but they are {self.low} and {self.high}")
        if self.method == "zscore" and (self.low, self.high) != (0, 1):
            raise ValueError(f"low={self.low} and high={self.high} need method: minmax")
        return self


class PcaStep(StepSpec):
    """Replace numeric columns by `components` components, or enough to exceed `variance`."""

    step: Literal["pca"] = "pca"
    variance: float = Field(0.85, gt=0, le=1)
    components: PositiveInt | None = None


class FeatureSelectionSpec(StepSpec):
    """Select the `top` features that meet the criterion, then remove `drop` and add `keep`."""

    top: PositiveInt | None = None
    keep: list[str] = []
    drop: list[str] = []

    @model_validator(mode="after")
    def _validate_keep_drop(self) -> Self:
        if conflicts := [name for name in self.keep if name in self.drop]:
            raise ValueError(f"{conflicts[0]!r} is in both keep and drop")
        return self

    def get_referenced_columns(self) -> list[str]:
        return [*self.keep, *self.drop]


class PearsonStep(FeatureSelectionSpec):
    """Drop one of each two numeric features whose correlation reaches `threshold`."""

    step: Literal["pearson"] = "pearson"
    threshold: float = Field(0.8, gt=0, le=1)


class ImportanceStep(FeatureSelectionSpec):
    """Rank features by impurity importance in a random forest of `trees` trees."""

    step: Literal["importance"] = "importance"
    trees: int = Field(100, ge=1, le=10_000)


class GreyStep(FeatureSelectionSpec):
    """Rank features by grey relational grade, with distinguishing coefficient `rho`."""

    step: Literal["grey"] = "grey"
    rho: float = Field(0.5, gt=0, le=1)


class VipStep(FeatureSelectionSpec):
    """Select features by variable importance in a partial least squares projection.

    Parameters
    ----------
    cut : float or "cv", default=1.0
        The minimum score, or "cv" to select it by cross-validation.
    components : int, default=2
        The number of PLS components.
    top : int, optional
        The maximum number of features to select from those that reach `cut`.
    keep, drop : list of str, default=[]
        Features to select, or to exclude, regardless of their scores.

    Examples
    --------
    >>> VipStep(cut="cv", keep=["length"]).get_referenced_columns()
    ['length']
    """

    step: Literal["vip"] = "vip"
    cut: Annotated[float, Field(ge=0)] | Literal["cv"] = 1.0
    components: PositiveInt = 2


STEP_NAMES = (
    *("per_unit", "rebase", "ordinal", "outliers", "scale"),
    *("pca", "pearson", "importance", "grey", "vip"),
)


def _normalize_step(settings: Any) -> Any:
    """Expand a step name to a mapping, and reject an unknown name."""
    settings = {"step": settings} if isinstance(settings, str) else settings
    if isinstance(settings, dict) and settings.get("step") not in STEP_NAMES:
        raise make_unknown_name_error("step", settings.get("step"), STEP_NAMES)
    return settings


Step = Annotated[
    PerUnitStep
    | RebaseStep
    | OrdinalStep
    | OutliersStep
    | ScaleStep
    | PcaStep
    | PearsonStep
    | ImportanceStep
    | GreyStep
    | VipStep,
    Field(discriminator="step"),
    BeforeValidator(_normalize_step),
]


def get_step_columns(steps: Sequence[Step]) -> list[str]:
    """Return the columns that `steps` reference. Stop at a PCA, which replaces them."""
    names: list[str] = []
    for step in steps:
        if isinstance(step, PcaStep):
            break
        names += step.get_referenced_columns()
    return list(dict.fromkeys(names))
