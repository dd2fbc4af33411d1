"""The top levels of an ensemble's first tree, drawn left to right in the table's units."""

import math
from itertools import count

from raysearch.data.encoding import NumericEncoder, OrdinalEncoder
from raysearch.data.schema import Schema
from raysearch.evaluation.formatting import format_feature_value, format_number
from raysearch.models.diagnostics import TreeLayout
from raysearch.models.pipeline import Pipeline
from raysearch.report import plotting
from raysearch.report.plotting import BLUE, GREEN, MUTED_COLOUR, PALE_COLOUR

MAX_DRAWN_DEPTH = 3
COLUMN_WIDTH, SPLIT_WIDTH, ROW_HEIGHT, LEAF_WIDTH = 208, 170, 34, 84  # points


def draw_tree(pipeline: Pipeline, schema: Schema) -> str:
    layout = pipeline.model.tree_layout
    assert layout is not None
    children = pipeline.state["children"]
    row_counter, positions = count(), {}

    def assign_position(node: int, level: int) -> float:
        """Give each terminal node its own row, and centre a split between its children."""
        is_terminal = level == MAX_DRAWN_DEPTH or children[node, 0] == node
        child_ys = (
            [] if is_terminal else [assign_position(child, level + 1) for child in children[node]]
        )
        positions[node] = (
            level * COLUMN_WIDTH,
            sum(child_ys) / 2 if child_ys else next(row_counter) * ROW_HEIGHT,
            not child_ys,
        )
        return positions[node][1]

    assign_position(int(pipeline.state["roots"][0]), 0)
    width = max(x for x, _, _ in positions.values()) + LEAF_WIDTH + 8
    height = next(row_counter) * ROW_HEIGHT + 14
    axes = plotting.create_axes(max(height, 60), width=width)
    axes.set_position((0, 0, 1, 1))
    axes.set(xlim=(-4, width - 4), ylim=(max(height, 60) - 28, -28))
    axes.set_axis_off()
    for node, (x, y, is_terminal) in positions.items():
        is_leaf, box_width = children[node, 0] == node, LEAF_WIDTH if is_terminal else SPLIT_WIDTH
        if not is_terminal:
            text, edge_labels = _describe_split(pipeline, layout, schema, node)
            for child, edge_label in zip(children[node], edge_labels, strict=True):
                child_y, bend_x = positions[child][1], x + SPLIT_WIDTH + 10
                path = [x + SPLIT_WIDTH, bend_x, bend_x, x + COLUMN_WIDTH], [y, y, child_y, child_y]
                axes.plot(*path, color=PALE_COLOUR, linewidth=1)
                axes.text(bend_x + 5, child_y - 4, edge_label, size=9, color=MUTED_COLOUR)
        else:
            text = _format_leaf(pipeline, layout, node) if is_leaf else "more splits"
        colour = GREEN if is_leaf else MUTED_COLOUR if is_terminal else BLUE
        axes.fill_between([x, x + box_width], y - 11, y + 11, color=colour, alpha=0.12, linewidth=0)
        axes.text(x + box_width / 2, y + 3.5, text, ha="center")
    return plotting.render_svg(axes)


def _describe_split(
    pipeline: Pipeline, layout: TreeLayout, schema: Schema, node: int
) -> tuple[str, tuple[str, str]]:
    """Return the node's condition, and the labels of the edges to its two children."""
    column, encoder = int(pipeline.state["feature"][node]), pipeline.encoder
    name = encoder.names[column]
    column_encoder = [e for e in encoder.columns for _ in range(e.output_column_count)][column]
    threshold = float(pipeline.state["threshold"][node])
    if column in encoder.effect_indices:
        is_factor = encoder.effect_mode == "factor"
        threshold_text = (
            f"{math.expm1(threshold):+.1%}" if is_factor else _format_change(pipeline, threshold)
        )
    elif isinstance(column_encoder, OrdinalEncoder):
        labels = ", ".join(column_encoder.levels[: max(math.floor(threshold) + 1, 0)]) or "empty"
        text = plotting.truncate_to_width(f"{column_encoder.name} is {labels}", SPLIT_WIDTH - 14)
        return text + "?", ("yes", "no")
    elif not isinstance(column_encoder, NumericEncoder) or name != column_encoder.name:
        return plotting.truncate_to_width(name, SPLIT_WIDTH - 14) + "?", ("no", "yes")
    else:
        value = threshold * column_encoder.scale + column_encoder.centre
        value = value if column_encoder.shift is None else math.exp(value) - column_encoder.shift
        features = (
            [] if pipeline.preparation.steps else [f for f in schema.features if f.name == name]
        )
        threshold_text = (
            format_feature_value(features[0], value) if features else format_number(value)
        )
    condition = f" {layout.split_operator} {threshold_text}?"
    name_width = SPLIT_WIDTH - 8 - plotting.estimate_text_width(condition)
    return plotting.truncate_to_width(name, name_width) + condition, ("yes", "no")


def _format_leaf(pipeline: Pipeline, layout: TreeLayout, node: int) -> str:
    value, transformer = pipeline.state["value"][node], pipeline.target_transformer
    if not layout.is_additive:
        return format_number(
            float(transformer.inverse_transform(value * len(pipeline.state["roots"])))
        )
    return _format_change(pipeline, float(value))


def _format_change(pipeline: Pipeline, difference: float) -> str:
    """Format a `difference` on the model's target scale as a percentage or in target units."""
    change = difference * pipeline.target_transformer.spread
    if pipeline.target_transformer.logarithm:
        return f"{math.expm1(change):+.1%}"
    return "+" * (change > 0) + format_number(change)
