"""Writing a saved model as a native XGBoost model and a file of its remaining transforms."""

import hashlib
import math
import os
from typing import Any

import numpy as np
import xgboost

from raysearch.data.schema import Feature, map_labels_to_codes
from raysearch.data.storage_path import StoragePath
from raysearch.errors import InputError, format_names
from raysearch.integrations.xgboost.inputs import Column, InputTracer, make_unique_name
from raysearch.integrations.xgboost.splits import SplitRewriter
from raysearch.models.base import State
from raysearch.models.solvers.booster import get_objective
from raysearch.models.solvers.native_trees import build_model_document, load_booster
from raysearch.models.trees import Tree, pack_trees
from raysearch.storage.directory import json_bytes
from raysearch.storage.model_records import TREND
from raysearch.storage.saved_model import Ensemble, SavedModel
from raysearch.tasks.target_transformer import MAX_Z_SCORE

# A key in both files, by which a later export recognizes them. Its value is the format version.
FORMAT_KEY, FORMAT_VERSION = "raysearch_export", 1
TRANSFORMS_SUFFIX = ".transforms.json"
LOG_LINK_OBJECTIVE = "reg:gamma"
FORBIDDEN_CHARACTERS = str.maketrans("[]<", "()_")
EFFECT_BITS = 24  # the precision of float32
# Trees, with the columns that they split on.
TreeGroup = tuple[State, list[Column]]


def export_model(model: SavedModel, path: str | os.PathLike[str]) -> tuple[str, str]:
    """Write the model and its transforms file, and return their paths."""
    _check_members(model.ensemble)
    model_path = StoragePath.from_uri(path)
    suffix = os.path.splitext(model_path.name)[1]
    if suffix not in (".json", ".ubj"):
        raise InputError(
            f"The name of an XGBoost model ends in .json or .ubj, unlike {model_path}."
        )
    transforms_path = StoragePath(model_path.root, model_path.key + TRANSFORMS_SUFFIX)
    _check_replaceable(model_path)
    _check_replaceable(transforms_path)
    booster, transforms = convert_model(model)
    content = bytes(booster.save_raw(suffix[1:]))
    header = {FORMAT_KEY: FORMAT_VERSION, "model_sha256": hashlib.sha256(content).hexdigest()}
    model_path.write_bytes(content)
    transforms_path.write_bytes(json_bytes(header | transforms))
    return str(model_path), str(transforms_path)


def convert_model(model: SavedModel) -> tuple[xgboost.Booster, dict[str, Any]]:
    """Return the booster, and the transforms that could not be folded into it."""
    tracer, classes = InputTracer(model.schema.features), model.schema.classes
    fold_output = _fold_calibration if classes else _fold_target_transform
    groups, output = fold_output(model.ensemble, tracer)
    objective = get_objective(len(classes))
    if model.ensemble.members[0].target_transformer.logarithm:
        objective = LOG_LINK_OBJECTIVE
    rewriter = SplitRewriter(tracer)
    booster = _build_booster(groups, rewriter, objective)
    return booster, {
        "task": "classification" if classes else "regression",
        "columns": [_describe_column(feature) for feature in model.schema.features],
        "steps": _remove_unused_steps(
            tracer.steps, {*rewriter.variables, *output.get("multipliers", ())}
        ),
        "features": dict(zip(booster.feature_names or (), rewriter.variables, strict=True)),
        "output": ({"classes": classes} if classes else {}) | output,
        "trend": TREND.encode(model.ensemble.trend),
    }


def _check_members(ensemble: Ensemble) -> None:
    names = [member.name for member in ensemble.members]
    # A classifier's members are combined linearly in their margins, so their trees can be joined.
    if set(names) == {"xgboost"} and (len(names) == 1 or ensemble.members[0].class_count):
        return
    description = names[0] if len(names) == 1 else f"an ensemble of {format_names(names)}"
    raise InputError(
        f"This run's model is {description}, but only an XGBoost model has a native export. "
        "`raysearch.load(RUN).to_sklearn()` gives this model as a scikit-learn estimator that "
        "pickles. For a native model, fit again with --model xgboost, and export that run."
    )


def _check_replaceable(path: StoragePath) -> None:
    if path.is_directory():
        raise InputError(f"{path} is a directory. Name a file.")
    if path.get_size() and FORMAT_KEY.encode() not in path.read_bytes():
        raise InputError(
            f"{path} exists and is not an earlier export. Remove it, or choose another name."
        )


def _scale_margin(state: State, scale: float, offset: float | np.ndarray) -> State:
    values = state["value"].astype(float) * scale
    return state | {"value": values, "offset": np.asarray(state["offset"] * scale + offset)}


def _fold_calibration(
    ensemble: Ensemble, tracer: InputTracer
) -> tuple[list[TreeGroup], dict[str, Any]]:
    calibration = ensemble.combiner.calibration
    assert calibration is not None
    offsets = calibration.offsets
    offset = offsets[1] - offsets[0] if len(offsets) == 2 else offsets
    groups = [
        (
            _scale_margin(member.state, scale, offset / len(ensemble.members)),
            tracer.trace_pipeline(member)[0],
        )
        for member, scale in zip(ensemble.members, calibration.scales, strict=True)
    ]
    return groups, {"decision_weights": calibration.decision_weights.tolist()}


def _fold_target_transform(
    ensemble: Ensemble, tracer: InputTracer
) -> tuple[list[TreeGroup], dict[str, Any]]:
    (member,) = ensemble.members
    target, encoder = member.target_transformer, member.encoder
    columns, multipliers, factor = tracer.trace_pipeline(member)
    factor *= ensemble.combiner.factor
    groups = [(member.state, columns)]
    if encoder.effect_mode == "offset":
        groups += [_build_effect_stumps(columns[index]) for index in encoder.effect_indices]
    lowest, highest = np.sum([_compute_margin_bounds(state) for state, _ in groups], axis=0)
    minimum, maximum = target.inverse_transform(np.array([lowest, highest])).tolist()
    if target.logarithm:
        scale, offset = target.spread, target.mean + math.log(factor)
    else:
        scale, offset = target.spread * factor, target.mean * factor
    groups = [
        (_scale_margin(state, scale, 0.0 if index else offset), group_columns)
        for index, (state, group_columns) in enumerate(groups)
    ]
    # A bound is stated only if some sum of leaves could cross it.
    return groups, {
        "shift": target.shift * factor,
        "minimum": minimum * factor if minimum == target.floor else None,
        "maximum": maximum * factor if target.logarithm and highest > MAX_Z_SCORE else None,
        "multipliers": multipliers,
    }


def _compute_margin_bounds(state: State) -> list[float]:
    is_leaf = state["children"][:, 0] == np.arange(len(state["children"]))
    leaves = np.where(is_leaf, state["value"].astype(float), np.nan)
    return [
        extreme.reduceat(leaves, state["roots"]).sum() + state["offset"]
        for extreme in (np.fmin, np.fmax)
    ]


def _build_effect_stumps(column: Column) -> TreeGroup:
    """Return a stump per bit of each label's effect. A leaf per label would need a deep tree."""
    effects = column.table
    assert effects is not None
    unit = (np.ptp(effects) or 1.0) / (2**EFFECT_BITS - 1)
    integers = np.rint((effects - effects.min()) / unit).astype(np.int64)
    left, right, thresholds = np.array([1, -1, -1]), np.array([2, -1, -1]), np.full(3, 0.5)
    stumps = [
        Tree(left, right, np.full(3, bit), thresholds, np.array([0, 0, unit * 2**bit]))
        for bit in range(EFFECT_BITS)
    ]
    bits = [(integers >> bit & 1).astype(float) for bit in range(EFFECT_BITS)]
    # XGBoost's SHAP values need each node's cover.
    cover = np.concatenate([[len(b), len(b) - b.sum(), b.sum()] for b in bits]) + [2, 1, 1] * len(
        bits
    )
    state = pack_trees(stumps, effects.min()) | {"cover": cover}
    return state, [column._replace(table=table) for table in bits]


def _build_booster(
    groups: list[TreeGroup], rewriter: SplitRewriter, objective: str
) -> xgboost.Booster:
    trees, tree_outputs = [], []
    for state, columns in groups:
        document = build_model_document(state, len(columns), objective)
        model = document["learner"]["gradient_booster"]["model"]
        rewriter.rewrite_trees(model["trees"], columns)
        trees += model["trees"]
        tree_outputs += model["tree_info"]
    names: dict[str, None] = {}
    for variable in rewriter.variables:
        name = variable.translate(FORBIDDEN_CHARACTERS)
        if name != variable:
            name = make_unique_name(name, names | rewriter.variables)
        names[name] = None
    for index, tree in enumerate(trees):
        tree["id"], tree["tree_param"]["num_feature"] = index, str(len(names))
    model["trees"], model["tree_info"] = trees, tree_outputs
    model["iteration_indptr"] = list(range(0, len(trees) + 1, max(tree_outputs) + 1))
    model["gbtree_model_param"]["num_trees"] = str(len(trees))
    if "c" in rewriter.feature_types:
        model["cats"] = rewriter.build_category_index()
    learner = document["learner"]
    learner["learner_model_param"]["num_feature"] = str(len(names))
    if objective == LOG_LINK_OBJECTIVE:
        learner["learner_model_param"]["base_score"] = "1"  # a margin of 0
    booster = load_booster(document)
    booster.feature_names, booster.feature_types = list(names), rewriter.feature_types
    booster.set_attr(**{FORMAT_KEY: str(FORMAT_VERSION)})
    return booster


def _describe_column(feature: Feature) -> dict[str, Any]:
    description: dict[str, Any] = {"name": feature.name, "kind": feature.kind}
    if feature.kind == "category":
        description["codes"] = dict(sorted(map_labels_to_codes(feature).items()))
    elif unit := feature.unit or feature.declared_unit:
        description["unit"] = unit
    return description


def _remove_unused_steps(steps: list[dict[str, Any]], used: set[str]) -> list[dict[str, Any]]:
    for step in reversed(steps):
        if step["output"] in used:
            used |= {step.get("input", ""), step.get("divisor", ""), *step.get("inputs", ())}
    return [step for step in steps if step["output"] in used]
