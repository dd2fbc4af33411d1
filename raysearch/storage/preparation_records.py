"""The stored keys of each preparation step's settings and fitted state."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from raysearch.data import steps
from raysearch.data.preparation import Preparation
from raysearch.storage.codec import (
    Codec,
    ListCodec,
    RecordCodec,
    check_keys,
    join_path,
    map_keys,
)


class StepCodecs(NamedTuple):
    settings: RecordCodec[Any]
    state: RecordCodec[dict[str, Any]]  # decodes to the transformer's fitted attributes


def _make_step_codecs(
    spec: type[steps.StepSpec], settings: str, state: Mapping[str, str | tuple[str, Codec]]
) -> StepCodecs:
    return StepCodecs(RecordCodec(spec, map_keys(*settings.split())), RecordCodec(dict, state))


BOX_STATISTICS = RecordCodec[dict[str, Any]](dict, map_keys("q1", "median", "q3", "lower", "upper"))
SAMPLING_ADEQUACY = RecordCodec[dict[str, Any]](
    dict, map_keys("kmo", "chi_square", "df", "p_value")
)
CORRELATED_PAIR = RecordCodec[dict[str, Any]](dict, map_keys("kept", "dropped", "r"))
RATIO_STATE = map_keys("divisor_", "columns_", "median_", "base_")
SELECTOR_STATE = map_keys("features_", "scores_", "selected_")

STEPS = {
    "per_unit": _make_step_codecs(steps.PerUnitStep, "step by columns target", RATIO_STATE),
    "rebase": _make_step_codecs(steps.RebaseStep, "step index base columns target", RATIO_STATE),
    "ordinal": _make_step_codecs(steps.OrdinalStep, "step columns", {"orders_": "categories_"}),
    "outliers": _make_step_codecs(
        steps.OutliersStep,
        "step column whisker",
        {
            "column_": "column_",
            "box_": ("box_statistics_", BOX_STATISTICS),
            "rows_": "row_count_",
            "outliers_": "outlier_count_",
            "values_": "sampled_values_",
        },
    ),
    "scale": _make_step_codecs(
        steps.ScaleStep,
        "step method low high",
        {
            "columns_": "columns_",
            "middle_": "offset_",
            "centres_": "centres_",
            "spreads_": "scales_",
        },
    ),
    "pca": _make_step_codecs(
        steps.PcaStep,
        "step variance components",
        {
            "inputs_": "input_columns_",
            "columns_": "columns_",
            "centres_": "means_",
            "spreads_": "scales_",
            "vectors_": "components_",
            "eigenvalues_": "eigenvalues_",
            "adequacy_": ("sampling_adequacy_", SAMPLING_ADEQUACY),
        },
    ),
    "pearson": _make_step_codecs(
        steps.PearsonStep,
        "top keep drop step threshold",
        {
            "features_": "features_",
            "numbers_": "numeric_columns_",
            "correlations_": "correlations_",
            "pairs_": ("correlated_pairs_", ListCodec(CORRELATED_PAIR)),
            **SELECTOR_STATE,
        },
    ),
    "importance": _make_step_codecs(
        steps.ImportanceStep, "top keep drop step trees", SELECTOR_STATE
    ),
    "grey": _make_step_codecs(steps.GreyStep, "top keep drop step rho", SELECTOR_STATE),
    "vip": _make_step_codecs(
        steps.VipStep,
        "top keep drop step cut components",
        {"features_": "features_", "errors_": "cv_errors_", "cut_": "threshold_", **SELECTOR_STATE},
    ),
}


class PreparationCodec:
    """A fitted `Preparation`, except for `kept`, which applies only to its training rows."""

    def encode(self, value: Preparation) -> dict[str, Any]:
        return {
            "steps": [STEPS[step.step].settings.encode(step) for step in value.steps],
            "seed": value.seed,
            "fitted": [
                STEPS[step.step].state.encode(transformer)
                for step, transformer in zip(value.steps, value.transformers, strict=True)
            ],
        }

    def decode(self, stored: Any, path: str = "") -> Preparation:
        check_keys(stored, ("steps", "seed", "fitted"), path=path)
        decoded_steps = [
            _decode_step(step, join_path(path, f"steps.{index}"))
            for index, step in enumerate(stored["steps"])
        ]
        preparation = Preparation(decoded_steps, stored["seed"])
        for index, (step, state) in enumerate(zip(decoded_steps, stored["fitted"], strict=True)):
            attributes = STEPS[step.step].state.decode(state, join_path(path, f"fitted.{index}"))
            for attribute, value in attributes.items():
                setattr(preparation.transformers[index], attribute, value)
        return preparation


def _decode_step(stored: Any, path: str) -> steps.Step:
    check_keys(stored, ["step"], optional=set(stored) - {"step"}, path=path)
    if stored["step"] not in STEPS:
        raise ValueError(f"unknown step {stored['step']!r} in {path}")
    return STEPS[stored["step"]].settings.decode(stored, path)


PREPARATION = PreparationCodec()
