import re
from pathlib import Path

import typer

import raysearch
from raysearch.cli.commands import app
from raysearch.config.experiment import Execution, Experiment, ModelSpec
from tests.engine.runs import QUICK_SETTINGS, make_projects

DOCS = Path(__file__).parents[2] / "docs"


def read_code_spans(page):
    return {span.split()[0] for span in re.findall(r"`([^`\n]+)`", (DOCS / page).read_text())}


def test_docs_list_all_settings_commands_and_options():
    documented = read_code_spans("experiments.md")
    assert {
        *Experiment.model_fields,
        *ModelSpec.model_fields,
        *Execution.model_fields,
    } <= documented
    for name, command in typer.main.get_command(app).commands.items():
        assert name in documented
        for flag in (opt for option in command.params for opt in option.opts if "--" in opt):
            assert {flag, flag[2:].replace("-", "_")} & documented, flag


def test_docs_list_all_stored_names(tmp_path):
    run = raysearch.fit(make_projects(), "cost", out=tmp_path / "run", **QUICK_SETTINGS)
    stored = {file.name + "/" * file.is_dir() for file in Path(run.path).iterdir()}
    stored |= {*run.summary, *run.summary["best"], *run.summary["held_out"]}
    assert stored | {*run.trials, *run.held_out} <= read_code_spans("run-format.md")


def test_docs_example_experiment_runs(cli):
    text = re.search(r"```yaml\n(.*?)```", (DOCS / "experiments.md").read_text(), re.DOTALL)[1]
    Path("experiment.yaml").write_text(text)
    assert cli("run", "experiment.yaml", "--evaluations", 3, "--outer-folds", 0).status == 0
