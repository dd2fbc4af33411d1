"""Reading and writing experiment files as YAML."""

import re
from typing import Any

import yaml

from raysearch.data.storage_path import StoragePath
from raysearch.errors import InputError

MAX_BYTES, MAX_VALUES, MAX_DEPTH = 500_000, 100_000, 30


class _Loader(yaml.SafeLoader):
    def fetch_flow_collection_start(self, token: Any) -> None:
        # The scanner takes quadratic time in the depth, before any node is constructed.
        if self.flow_level >= MAX_DEPTH:
            problem = f"it nests over {MAX_DEPTH} deep"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=self.get_mark())
        super().fetch_flow_collection_start(token)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    problem = f"{key.value!r} is set twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


# PyYAML follows YAML 1.1, in which 1e-3 is text, a column called "No" is false, and one called
# 2024-01-31 is a date.
for _yaml_class in (_Loader, _Dumper):
    _yaml_class.add_implicit_resolver(
        "tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+\.?\d*[eE][-+]?\d+$"), "-+0123456789"
    )
_Loader.yaml_implicit_resolvers = {
    first_character: [
        (tag, pattern)
        for tag, pattern in resolvers
        if "timestamp" not in tag and ("bool" not in tag or first_character in set("tTfF"))
    ]
    for first_character, resolvers in _Loader.yaml_implicit_resolvers.items()
}


def read_settings(file: StoragePath) -> dict[str, Any]:
    if not file.exists() or file.is_directory():
        raise InputError(f"There is no experiment file {file}.")
    if file.get_size() > MAX_BYTES:
        raise InputError(f"{file} is over {MAX_BYTES:,} bytes, too large for an experiment file.")
    text = file.read_bytes()
    try:
        loader = _Loader(text)
        root = loader.get_single_node()
        _check_expansion(root, file)
        settings = root and loader.construct_document(root)
    except InputError:
        raise
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{file}{line} is not valid YAML: {error.problem}.") from None
    except RecursionError:
        raise InputError(f"{file} nests over {MAX_DEPTH} deep.") from None
    except (ValueError, LookupError, AttributeError) as error:  # such as `!!int many`
        raise InputError(f"{file} holds a value that is not of its type: {error}.") from None
    except yaml.YAMLError:
        raise InputError(f"{file} is not YAML text in UTF-8.") from None
    if not isinstance(settings, dict):
        raise InputError(f"{file} must hold settings, one `name: value` a line.")
    normalized = {str(name).replace("-", "_"): value for name, value in settings.items()}
    if len(normalized) < len(settings):
        raise InputError(f"{file} has one setting twice, spelled with - and with _.")
    return normalized


def _check_expansion(root: yaml.Node | None, file: StoragePath) -> None:
    """Limit the expanded size, because aliases can expand a short file exponentially."""
    stack, value_count, character_count = [(root, 0)], 0, 0
    while stack:
        node, depth = stack.pop()
        value_count += 1
        if isinstance(node, yaml.MappingNode):
            stack += [(child, depth + 1) for pair in node.value for child in pair]
        elif isinstance(node, yaml.SequenceNode):
            stack += [(child, depth + 1) for child in node.value]
        elif node is not None:
            character_count += len(node.value)
        if depth > MAX_DEPTH:
            raise InputError(f"{file} nests over {MAX_DEPTH} deep.")
        if value_count + len(stack) > MAX_VALUES or character_count > MAX_BYTES:
            raise InputError(
                f"{file} expands to over {MAX_VALUES:,} values or {MAX_BYTES:,} characters, "
                "too many for an experiment."
            )


def serialize_settings(settings: dict[str, Any]) -> bytes:
    text = yaml.dump(
        settings, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None
    )
    return text.encode()
