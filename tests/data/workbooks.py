"""A synthetic table of roads, and writers for spreadsheet layouts of it."""

import csv

import numpy as np
import openpyxl
import pandas as pd

from raysearch.data.training import training_table


def make_roads(row_count=24, seed=0):
    rng = np.random.default_rng(seed)
    length = rng.uniform(2, 40, row_count).round(1)
    lane_counts = rng.choice([2, 4, 6], row_count)
    return pd.DataFrame(
        {
            "project": [f"Road {index}" for index in range(row_count)],
            "length": length,
            "lanes": lane_counts,
            "share": rng.uniform(0.05, 0.9, row_count).round(2),
            "year": rng.integers(2010, 2024, row_count),
            "terrain": rng.choice(["flat", "hilly", "mountain"], row_count),
            "cost": (3e4 * length * lane_counts * rng.lognormal(0, 0.4, row_count)).round(-2),
        }
    )


def to_rows(frame):
    return [list(frame), *frame.astype(object).where(frame.notna(), None).to_numpy().tolist()]


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def write_workbook(path, rows, formats=None, merged=(), edit=None):
    """Write `rows`. `formats` maps ranges ('G2:G25') to number formats; `edit` gets the sheet."""
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    for row in rows:
        sheet.append(row)
    for reference, code in (formats or {}).items():
        for cells in sheet[reference]:
            for cell in cells:
                cell.number_format = code
    for reference in merged:
        sheet.merge_cells(reference)
    if edit:
        edit(sheet)
    workbook.save(path)
    return path


def read_training(source, **settings):
    return training_table(source, **{"target": "cost"} | settings)
