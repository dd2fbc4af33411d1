"""A synthetic table whose names need escaping, and a parser for `report.html`."""

from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd

AREA, MARKUP, DOLLARS = "建筑面积", "<script>alert(1)</script>", r"$\frac{a}{$ & {{7*7}}"
FORMULA, LONG = "=1+1", "the depth of the foundations below the finished level " * 3 + "in metres"
TARGET = "造价 <b>$x$</b>"
QUICK_SETTINGS = {"engine": "local", "evaluations": 4, "folds": 3, "outer_folds": 2}


def make_projects(rows=40):
    rng = np.random.default_rng(0)
    area, soil = rng.lognormal(7, 0.7, rows).round(1), rng.choice([FORMULA, "<i>岩"], rows)
    cost = 2 * area**0.9 * np.where(soil == FORMULA, 1.4, 1) * rng.lognormal(0, 0.05, rows)
    columns = {
        AREA: area,
        MARKUP: soil,
        DOLLARS: (area * rng.uniform(0.9, 1.1, rows)).round(1),
        LONG: rng.uniform(1, 9, rows).round(2),
        "started": pd.Timestamp("2015-01-01") + pd.to_timedelta(rng.integers(0, 3000, rows), "D"),
    }
    return pd.DataFrame(columns | {TARGET: cost.round(2)})


def quadratic_objective(params):
    return -((params["x"] - 1) ** 2)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.path, self.tags, self.links, self.texts = Path(path), set(), [], []
        self.figures = set()
        self.feed(self.path.read_text(encoding="utf-8"))
        self.text = " ".join(" ".join(self.texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]
        if tag == "figure":
            self.figures.add(dict(attributes)["id"].removeprefix("figure-"))

    def handle_data(self, data):
        self.texts.append(data)
