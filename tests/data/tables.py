"""A small synthetic table of projects, and ways to save it."""

import numpy as np
import pandas as pd


def make_projects(rows=14):
    random = np.random.default_rng(0)
    days = pd.to_timedelta(random.integers(0, 1500, rows), "D")
    return pd.DataFrame(
        {
            "code": [f"{number:03}" for number in range(7, 7 + rows)],
            "start": (pd.Timestamp("2019-01-01") + days).strftime("%Y-%m-%d"),
            "finish": random.choice(["shell", "basic", "fine"], rows),
            "floor area": random.integers(1000, 25_000, rows),
            "share": random.uniform(2, 90, rows).round(1),
            "cost": random.uniform(900, 2e6, rows).round(2),
        }
    )


def write_text_file(folder, text, name="table.csv", encoding="utf-8"):
    path = folder / name
    path.write_bytes(text.encode(encoding))
    return path


def with_cell(frame, row, column, value):
    frame = frame.astype({column: object})
    frame.loc[row, column] = value
    return frame
