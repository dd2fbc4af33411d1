"""The stored keys: an unknown or missing one is an error, and the released ones never change."""

import copy
import dataclasses
import json
import re
import shutil
import zlib
from functools import reduce
from operator import getitem
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import yaml

import raysearch
from raysearch import InputError
from raysearch.config.experiment import Experiment
from raysearch.data.steps import STEP_NAMES
from raysearch.storage import model_records, schema_records
from raysearch.storage.directory import SUMMARY, TABLE, RunDirectory
from raysearch.storage.journal import read_trial_records
from raysearch.storage.preparation_records import STEPS
from raysearch.storage.saved_model import MODEL_METADATA_PATH, SavedModel

FORMAT_1 = Path(__file__).parent / "format-1"
# Mappings whose keys are data, such as parameter or column names.
FREE_FORM_PATH = re.compile(r"(params|importance|effects|orders_|steps\.\d+\.columns)$")
# What a format-1 summary has, but a run of an objective function or of one model lacks.
OPTIONAL_SUMMARY_KEYS = {
    *("target", "features", "synthetic", "baseline", "folds", "importance"),
    *("blend", "models", "split"),
}
FORMAT_2_MODEL_KEYS = {
    "declared_unit",
    "multiplier",
    "converts_magnitudes",
    "effects",
    "effect_mode",
}
# One experiment that has each key of the released `experiment.yaml`.
RELEASED_EXPERIMENT = """
{sheet: null, encoding: gbk, decimal: ",", dates: dmy, header: 2, title: Roads, data: roads.csv,
 target: cost, drop: [a], keep: [b], categories: [c], group: d, order_by: e,
 preparation: [
   {step: per_unit, by: f, columns: [g], target: true},
   {step: rebase, index: h, base: 100.0, columns: [], target: true},
   {step: ordinal, columns: {i: [low, high]}},
   {step: outliers, column: null, whisker: 3.0},
   {step: scale, method: minmax, low: -1.0, high: 1.0},
   {step: pearson, top: 3, keep: [], drop: [], threshold: 0.9},
   {step: importance, top: 3, keep: [], drop: [], trees: 10},
   {step: grey, top: 3, keep: [], drop: [], rho: 0.4},
   {step: vip, top: 3, keep: [], drop: [], cut: cv, components: 1}],
 preparations: {reduced: [{step: pca, variance: 0.9, components: null}]},
 models: [{name: svr, estimator: null, label: svr, space: {C: [1, 2]}, starts: [{C: 1}],
           searchers: [{name: pso, label: pso}], evaluations: 2, preparations: [reduced]}],
 automatic: false, objective: null, space: {}, mode: min, searchers: [{name: ga, label: ga}],
 evaluations: 12, time: 60.0, stop_at: 1.0, published: false, in_flight: 2, seed: 1, metric: mae,
 folds: 3, outer_folds: 2, test: null, test_rows: random, repeats: 2, compare: false, cpus: 1,
 gpus: 0.0}
"""


def iterate_records(value, path=()):
    """Yield the path and value of each mapping with fixed keys."""
    if isinstance(value, dict) and not FREE_FORM_PATH.search(".".join(map(str, path))):
        yield path, value
        for key, item in value.items():
            yield from iterate_records(item, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from iterate_records(item, (*path, index))


def check_key_errors(stored, write_and_read, is_optional=lambda path: False):
    """Add a key to each kind of record, then remove each of its keys. Return the case count."""
    write_and_read(stored)
    cases = {}
    for path, record in iterate_records(stored):
        kind = (*(part for part in path if isinstance(part, str)), *record)
        cases |= {(kind, key): (*path, key) for key in ["unexpected", *record]}
    paths = [path for path in cases.values() if not is_optional(path)]
    for path in paths:
        altered = copy.deepcopy(stored)
        record = reduce(getitem, path[:-1], altered)
        if path[-1] in record:
            del record[path[-1]]
        else:
            record[path[-1]] = 0
        with pytest.raises(InputError, match="The run is damaged") as raised:
            write_and_read(altered)
        message = str(raised.value)
        assert ".".join(map(str, path)) in message.partition(" (")[2]
        assert "\n" not in message
    return len(paths)


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(FORMAT_1 / "finished", tmp_path / "run")


def test_model_json_rejects_unknown_and_missing_keys(tmp_path):
    directory = shutil.copytree(FORMAT_1 / "every-model", tmp_path / "run")
    file = directory / MODEL_METADATA_PATH
    stored = json.loads(file.read_text())
    steps = [step for member in stored["members"] for step in member["preparation"]["steps"]]
    assert {step["step"] for step in steps} == set(STEP_NAMES)

    def write_and_read(content):
        file.write_text(json.dumps(content))
        SavedModel.load(RunDirectory(directory), trust=[])

    assert (
        check_key_errors(stored, write_and_read, lambda path: path[-2:] == ("target", "shift"))
        > 150
    )


def test_model_json_of_format_2_requires_all_but_the_keys_added_since_format_1(tmp_path):
    directory = shutil.copytree(FORMAT_1.with_name("format-2") / "finished", tmp_path / "run")
    file = directory / MODEL_METADATA_PATH

    def write_and_read(content):
        file.write_text(json.dumps(content))
        SavedModel.load(RunDirectory(directory), trust=[])

    def is_optional(path):
        return path[-1] in FORMAT_2_MODEL_KEYS or path[-2:] == ("target", "shift")

    assert check_key_errors(json.loads(file.read_text()), write_and_read, is_optional) > 60


def test_table_metadata_rejects_unknown_and_missing_keys(directory):
    table = pq.read_table(directory / TABLE)

    def write_and_read(content):
        metadata = table.schema.metadata | {b"raysearch": json.dumps(content)}
        pq.write_table(table.replace_schema_metadata(metadata), directory / TABLE)
        RunDirectory(directory).read_table()

    assert check_key_errors(json.loads(table.schema.metadata[b"raysearch"]), write_and_read) == 24


def test_summary_rejects_unknown_and_missing_keys(directory):
    def write_and_read(content):
        (directory / SUMMARY).write_text(json.dumps(content))
        RunDirectory(directory).read_summary()

    def is_optional(path):
        return path[-1] in OPTIONAL_SUMMARY_KEYS or (path[-1] == "held_out" and len(path) > 1)

    stored = json.loads((directory / SUMMARY).read_text())
    assert check_key_errors(stored, write_and_read, is_optional) > 80


def test_journal_record_rejects_unknown_and_missing_keys(directory):
    (file,) = directory.glob("journal/*.jsonl")

    def write_and_read(content):
        text = json.dumps(content).encode()
        file.write_bytes(b'["%08x",%s]\n' % (zlib.crc32(text), text))
        (_,) = read_trial_records(RunDirectory(directory).location)

    assert check_key_errors(json.loads(file.read_text().splitlines()[0])[1], write_and_read) == 13


def test_resume_rebuilds_model_json_with_unknown_key(directory):
    file = directory / MODEL_METADATA_PATH
    file.write_text(file.read_text().replace('"marks_gaps"', '"unexpected"'))
    raysearch.resume(directory, workers=1)
    assert SavedModel.load(RunDirectory(directory), trust=[]).ensemble.members


@pytest.mark.parametrize(
    "codec",
    [
        schema_records.FEATURE,
        schema_records.DETECTED_FORMAT,
        schema_records.SCHEMA,
        model_records.NUMERIC_ENCODER,
        model_records.CATEGORICAL_ENCODER,
        model_records.ENCODER,
        model_records.TARGET_TRANSFORMER,
        *(STEPS[name].settings for name in STEP_NAMES),
    ],
    ids=lambda codec: codec.factory.__name__,
)
def test_record_stores_every_attribute(codec):
    attributes = {field if isinstance(field, str) else field[0] for field in codec.fields.values()}
    if dataclasses.is_dataclass(codec.factory):
        assert attributes == {field.name for field in dataclasses.fields(codec.factory)}
    else:
        assert attributes == set(codec.factory.model_fields)


def test_experiment_file_accepts_and_writes_released_keys(tmp_path):
    released = yaml.safe_load(RELEASED_EXPERIMENT)
    format_1 = yaml.safe_load((FORMAT_1 / "finished/experiment.yaml").read_text())
    assert {*released, "format"} == set(format_1)
    directory, experiment = RunDirectory(tmp_path), Experiment.model_validate(released)
    directory.write_experiment(experiment)
    written = yaml.safe_load((tmp_path / "experiment.yaml").read_text())
    assert written["models"][0].pop("conditions") == {}
    assert {key: written[key] for key in released} == released
    assert directory.read_experiment() == experiment
