"""The bundled example tables, addressed as `example:NAME`."""

from dataclasses import dataclass
from pathlib import Path

from raysearch.errors import make_unknown_name_error

EXAMPLE_PREFIX = "example:"
EXAMPLE_DIRECTORY = Path(__file__).parent.parent / "examples"


@dataclass(frozen=True)
class Example:
    """The default target and the attribution of the table in `examples/NAME.parquet`."""

    target: str
    credit: str
    synthetic: bool = False

    @property
    def note(self) -> str:
        if self.synthetic:
            return f"This table is synthetic and describes no real project: {self.credit}."
        return f"Example data: {self.credit}."


EXAMPLES = {
    "nuclear": Example(
        "cost",
        "32 US light-water reactors, from D. R. Cox and E. J. Snell, Applied Statistics (1981), "
        "by way of the R package boot",
    ),
    "concrete": Example(
        "compressive_strength",
        "1,030 concrete tests by I-Cheng Yeh (1998), CC BY 4.0, by way of the R package modeldata",
    ),
    "breast_cancer": Example(
        "diagnosis",
        "569 breast masses from the Breast Cancer Wisconsin (Diagnostic) data of W. Wolberg, "
        "N. Street and O. Mangasarian (1995), CC BY 4.0, by way of scikit-learn",
    ),
    "expressway": Example("cost", "66 generated expressways", synthetic=True),
    "industrial": Example("cost", "40 generated industrial buildings", synthetic=True),
    "buildings": Example("cost", "21 generated buildings", synthetic=True),
    "tunnel": Example("cost", "22 generated hydraulic tunnels", synthetic=True),
}


def find_example(source: str) -> tuple[Path, Example]:
    name = source.removeprefix(EXAMPLE_PREFIX).strip().lower()
    if name not in EXAMPLES:
        raise make_unknown_name_error("example", name, EXAMPLES)
    return EXAMPLE_DIRECTORY / f"{name}.parquet", EXAMPLES[name]
