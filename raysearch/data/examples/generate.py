"""Writes the synthetic example tables: `python -m raysearch.data.examples.generate`.

They have the size and the kinds of column of four papers' tables. Every value is drawn at random,
and costs follow the arbitrary formulas below, in units of 10,000 yuan.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from raysearch.data.readers.examples import EXAMPLE_DIRECTORY

Random = np.random.Generator
SEED = 0


def generate_expressway(rng: Random, row_count: int = 66) -> pd.DataFrame:
    length = rng.uniform(15, 160, row_count)
    lane_count = rng.choice([4, 6, 8], row_count, p=[0.55, 0.35, 0.1])
    width = 12 + 3.5 * lane_count + rng.normal(0, 0.8, row_count)
    hilliness, years = rng.beta(2, 3, row_count), rng.uniform(0, 10, row_count)
    earthwork = 4 * (1 + 3 * hilliness) * _sample_noise(rng, 0.3, row_count)
    structures = 70 * hilliness * _sample_noise(rng, 0.2, row_count)
    interchanges = 1 + rng.poisson(length / 14)
    materials = (100 + 2 * years) * _sample_noise(rng, 0.08, row_count)
    unit_cost = 2400 + 130 * structures + 90 * earthwork + 9000 * interchanges / length
    unit_cost *= (width / 26) ** 0.8 * (materials / 100) * _sample_noise(rng, 0.08, row_count)
    columns = {
        "length": length,
        "lanes": lane_count,
        "design_speed": np.select([width < 25.2, width < 30], [80, 100], 120),
        "subgrade_width": width,
        "earthwork": earthwork * length,
        "bridge_tunnel_ratio": structures,
        "interchanges": interchanges,
        "grade_separations": rng.poisson(length / 9),
        "permanent_land": 0.25 * width * length * _sample_noise(rng, 0.2, row_count),
        "demolished_area": 900 * length * _sample_noise(rng, 0.6, row_count),
        "consumer_prices": 100 + 2.2 * years + rng.normal(0, 0.4, row_count),
        "wages": 100 * 1.07**years,
        "material_prices": materials,
        "cost": unit_cost * length,
    }
    return pd.DataFrame(columns).round(1)


def generate_industrial(rng: Random, row_count: int = 40) -> pd.DataFrame:
    size, grade, heaviness, years = rng.normal(size=(4, row_count))
    storeys = _sample_ordinal_codes(rng, size, 5)
    area = 6000 * np.exp(0.5 * size) * _sample_noise(rng, 0.15, row_count)
    height = 5.5 * np.exp(0.15 * heaviness) * _sample_noise(rng, 0.08, row_count)
    columns = {
        "floor_area": area,
        "footprint": area / storeys * _sample_noise(rng, 0.05, row_count),
        "storeys": storeys,
        "storey_height": height,
        "building_height": storeys * height + rng.uniform(0.5, 2, row_count),
        "span": 14 * np.exp(0.2 * heaviness) * _sample_noise(rng, 0.1, row_count),
        "floor_load": 8 * np.exp(0.3 * heaviness) * _sample_noise(rng, 0.15, row_count),
        "steel_per_area": 55 * np.exp(0.15 * heaviness) * _sample_noise(rng, 0.06, row_count),
        "concrete_per_area": 0.4 * np.exp(0.12 * heaviness) * _sample_noise(rng, 0.06, row_count),
        "seismic_intensity": rng.integers(6, 9, row_count),
        "lifts": _sample_ordinal_codes(rng, size, 4) - 1,
        "services_level": _sample_ordinal_codes(rng, grade, 3),
        "duration_months": 11 * np.exp(0.2 * size) * _sample_noise(rng, 0.1, row_count),
        "cost_index": 110 + 6 * years,
    }
    unit_cost = 0.2 * np.exp(0.1 * heaviness - 0.03 * size) * columns["cost_index"] / 110
    for name, latent, labels in [
        ("foundation", heaviness, ["strip", "pad", "raft", "piles"]),
        ("structure", heaviness, ["masonry", "concrete frame", "steel frame"]),
        ("roof", grade, ["sheet", "insulated panel", "concrete slab"]),
        ("facade", grade, ["render", "metal panel", "curtain wall"]),
        ("finish", grade, ["shell", "basic", "fine"]),
    ]:
        codes = _sample_ordinal_codes(rng, latent, len(labels))
        columns[name] = np.array(labels)[codes - 1]
        unit_cost *= 1.04 ** (codes - 2)
    unit_cost[row_count // 2] *= 2  # an outlier, for the box plot to find
    columns["cost"] = unit_cost * area * _sample_noise(rng, 0.04, row_count)
    return pd.DataFrame(columns).round(2)


def generate_buildings(rng: Random, row_count: int = 21) -> pd.DataFrame:
    grade, size = rng.normal(size=(2, row_count))
    area = 9000 * np.exp(0.3 * size)
    columns = {"floor_area": area, "storeys": 5 + 2 * _sample_ordinal_codes(rng, size, 6)}
    cost = 0.16 * area * 1.01 ** columns["storeys"] * _sample_noise(rng, 0.04, row_count)
    for name in ("foundation", "structure", "facade", "interior", "windows", "services"):
        columns[name] = _sample_ordinal_codes(rng, grade, 3)
        cost *= 1.04 ** (columns[name] - 2)
    for name in ("roof", "floors", "doors", "site", "seismic_grade"):
        columns[name] = rng.integers(1, 4, row_count)
    return pd.DataFrame(columns | {"cost": cost}).round(1)


def generate_tunnel(rng: Random, row_count: int = 22) -> pd.DataFrame:
    ground, market = rng.normal(size=(2, row_count))
    columns = {
        "length": rng.uniform(3000, 5000, row_count),
        "section_area": rng.uniform(20, 28, row_count),
        "rock_class": _sample_ordinal_codes(rng, ground, 5),
        "lining": _sample_ordinal_codes(rng, ground, 3),
        "groundwater": _sample_ordinal_codes(rng, ground, 3),
        "site_access": rng.integers(1, 4, row_count),
        "material_prices": _sample_ordinal_codes(rng, market, 4),
        "labour_prices": _sample_ordinal_codes(rng, market, 4),
        "management": rng.integers(1, 4, row_count),
    }
    cost = (
        0.5
        * columns["length"]
        * columns["section_area"] ** 0.7
        * _sample_noise(rng, 0.02, row_count)
    )
    cost *= 1.06 ** columns["rock_class"] * 1.03 ** (columns["lining"] + columns["material_prices"])
    return pd.DataFrame(columns | {"cost": cost}).round(1)


def _sample_noise(rng: Random, sigma: float, row_count: int) -> np.ndarray:
    return rng.lognormal(0, sigma, row_count)


def _sample_ordinal_codes(rng: Random, latent: np.ndarray, level_count: int) -> np.ndarray:
    """Return integers from 1 to `level_count` that correlate with the standard normal `latent`."""
    noisy = latent + rng.normal(0, 0.6, len(latent))
    return 1 + np.digitize(noisy, np.linspace(-1.8, 1.8, level_count + 1)[1:-1])


GENERATORS: dict[str, Callable[[Random], pd.DataFrame]] = {
    "expressway": generate_expressway,
    "industrial": generate_industrial,
    "buildings": generate_buildings,
    "tunnel": generate_tunnel,
}


def generate_example(name: str) -> pd.DataFrame:
    return GENERATORS[name](np.random.default_rng(SEED))


if __name__ == "__main__":
    for table in GENERATORS:
        generate_example(table).to_parquet(EXAMPLE_DIRECTORY / f"{table}.parquet", index=False)
