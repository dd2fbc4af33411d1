"""The errors that users see as one message, without a traceback."""

import re
from collections.abc import Iterable
from contextlib import suppress
from difflib import get_close_matches

MAX_NAMES_SHOWN = 12
MAX_MESSAGE_LENGTH, MAX_TRACEBACK_LINES = 300, 80
# The user information of a URL. A password may itself contain "/" or "@".
URL_CREDENTIALS = re.compile(r"(?<=://)(?:[^\s/@:]*:(?!\d+/)\S*|[^\s/@]+)@")
# A secret in a query string, a connection string, a dict or an HTTP header.
NAMED_SECRET = re.compile(
    r"""(?ix)
    ( (?:password|passwd|pwd|secret|token|signature|credential|[?&]sig|[?&]key|authorization
         |(?:api|access|account|secret)[_-]?key(?:_?id)?)
      (?:=|["']\s*:\s*|(?<=authorization):\s*|(?<=password):\s*) )
    (?:"[^"]*"|'[^']*'|(?:(?:bearer|basic)\s+)?[^\s&;'"]+)
    """
)


class RaysearchError(Exception):
    """A run failed for an external cause: storage, a cluster, or an error in every trial.

    Parameters
    ----------
    message : str
        The cause and, where there is one, the remedy.

    Examples
    --------
    >>> import raysearch
    >>> issubclass(raysearch.InputError, raysearch.RaysearchError)
    True
    """


class InputError(RaysearchError, ValueError):
    """A table, a setting or a run directory is invalid.

    Parameters
    ----------
    message : str
        The invalid parameter or value, and the remedy.

    Examples
    --------
    >>> import raysearch
    >>> try:
    ...     raysearch.fit("example:nuclear", "cost", model="lsvm")
    ... except raysearch.InputError as error:
    ...     print(error)
    There is no model 'lsvm'. Did you mean 'lssvm'?
    """


class TrialPruned(Exception):
    """Stops a trial early. `Trial.report` raises it, and so may an objective.

    Parameters
    ----------
    message : str, optional
        The reason, which is not stored.

    Examples
    --------
    >>> import raysearch
    >>> def train(params):
    ...     if params["x"] < 0:
    ...         raise raysearch.TrialPruned
    ...     return params["x"]
    >>> raysearch.optimize(train, {"x": [-1, 1, 2]}).best_params
    {'x': 1}
    """


def make_unknown_name_error(kind: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a name that is not among `known`, suggesting the nearest."""
    names = {str(option).casefold(): str(option) for option in known}
    if nearest := get_close_matches(str(name).casefold(), names, n=1):
        return InputError(f"There is no {kind} {name!r}. Did you mean {names[nearest[0]]!r}?")
    return InputError(f"There is no {kind} {name!r}. Choose from: {format_names(names.values())}.")


def format_names(names: Iterable[object]) -> str:
    """Names for a message, cut short when there are many."""
    shown = [str(name) for name in names]
    omitted_count = len(shown) - MAX_NAMES_SHOWN
    return ", ".join(shown[:MAX_NAMES_SHOWN]) + (
        f" and {omitted_count} more" if omitted_count > 0 else ""
    )


def sanitize_message(text: str) -> str:
    """Return `text` as one short line of valid Unicode, with credentials replaced by `***`."""
    # Whole words are kept for redaction, since a truncated URL would lose the "@" that marks it.
    words = text.split(maxsplit=MAX_MESSAGE_LENGTH)[:MAX_MESSAGE_LENGTH]
    line = " ".join(word[: 20 * MAX_MESSAGE_LENGTH] for word in words)
    line = NAMED_SECRET.sub(r"\1***", URL_CREDENTIALS.sub("***@", line))
    return line.encode(errors="backslashreplace").decode()[:MAX_MESSAGE_LENGTH]


def sanitize_traceback(text: str) -> str:
    """Apply `sanitize_message` to the last lines of `text`, keeping their indentation."""
    lines = text.splitlines()[-MAX_TRACEBACK_LINES:]
    return "\n".join(
        " " * (len(line) - len(line.lstrip())) + sanitize_message(line) for line in lines
    )


def format_exception(error: BaseException) -> str:
    """Return the type and message of an exception from user code, safe to store and print."""
    message = ""
    with suppress(Exception):  # a user-defined __str__ may raise
        message = str(error)
    return sanitize_message(f"{type(error).__name__}: {message}")
