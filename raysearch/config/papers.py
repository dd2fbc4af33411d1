"""The experiment files that ship with the package, as `paper:NAME`."""

from pathlib import Path

from raysearch.errors import make_unknown_name_error

PREFIX = "paper:"
PAPERS = ("expressway", "reservoir", "industrial", "adaboost-vip", "tunnel")
PACKAGE = Path(__file__).parent.parent


def get_paper_path(source: str) -> Path:
    name = source.removeprefix(PREFIX).strip().lower()
    if name not in PAPERS:
        raise make_unknown_name_error("paper", name, PAPERS)
    # The directory is inside the package in a wheel, and next to it in a clone.
    packaged = PACKAGE / "experiments"
    return (packaged if packaged.is_dir() else PACKAGE.parent / "experiments") / f"{name}.yaml"
