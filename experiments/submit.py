"""Runs a raysearch command on the Ray cluster that this file is submitted to.

    ray submit clusters/on-premise.yaml experiments/submit.py -- run experiments/x.yaml --out URI
    ray job submit --working-dir experiments -- python submit.py run x.yaml --out URI

`ray submit` sends this file alone. The rest of experiments/ is copied by `ray up` and
`ray rsync-up` to WORK_DIRECTORY, which mirrors the project's layout, so relative paths still work.
"""

import os
import sys
from pathlib import Path

from typer.main import get_command

from raysearch.cli import main
from raysearch.cli.commands import app

WORK_DIRECTORY = Path.home() / "raysearch-work"


def build_arguments(arguments: list[str]) -> list[str]:
    """Rejoin the `arguments` that lost their quoting, and add `--address auto` by default."""
    command = get_command(app).commands.get(arguments[0] if arguments else "")
    if command is None:
        return arguments
    options = {name: param for param in command.params for name in param.opts if name[0] == "-"}
    positional_count = sum(param.param_type_name == "argument" for param in command.params)
    result, expects_value = arguments[:1], False
    for word in arguments[1:]:
        if expects_value:
            expects_value = False
        elif word.startswith("--"):
            expects_value = word in options and not options[word].is_flag
        elif positional_count:
            positional_count -= 1
        else:  # `ray submit` splits "total cost" in two, and no parameter is left for this word
            word = f"{result.pop()} {word}"
        result.append(word)
    option_names = {word.partition("=")[0] for word in result}
    is_local = "--engine local" in " ".join(result).replace("=", " ")
    if "--address" in options and "--address" not in option_names and not is_local:
        result += ["--address", "auto"]
    return result


if __name__ == "__main__":
    if Path(__file__).parent == Path.home() and WORK_DIRECTORY.is_dir():
        os.chdir(WORK_DIRECTORY)
        sys.path[0] = str(
            WORK_DIRECTORY / "experiments"
        )  # for the user's own estimators and objectives
    main(build_arguments(sys.argv[1:]))
