"""Formatting of options, user text, lists and counts in messages.

Code that serves both interfaces names an option with a placeholder. The CLI renders it as
`--input-format csv`, and the Python API as `input_format='csv'`.
"""

import re
from collections.abc import Sequence

# The delimiters are noncharacters, which Unicode reserves for internal use.
_OPTION_PLACEHOLDER = re.compile("\ufdd0(\\w+)=([^\ufdd1]*)\ufdd1")
_SUBCOMMAND_KEY = "verb"
# The API equivalents of options that have no parameter of the same name.
_API_ARGUMENT_NAMES = {"no_quotes": "quotes=False", "threshold": "thresholds", "model": "the path"}
_QUOTE_CHARACTERS = "'\""


def format_option(name: str, value: str = "") -> str:
    """Return the placeholder for the option `name`, which is in snake case.

    `value` is written as on a command line. In upper case, it is a metavariable such as NAME.
    """
    return f"\ufdd0{name}={value}\ufdd1"


def format_subcommand(name: str) -> str:
    """Return the placeholder for the subcommand `name`, or the API function of that name."""
    return format_option(_SUBCOMMAND_KEY, name)


def render_cli_message(message: str) -> str:
    """Replace the placeholders in `message` with command-line syntax."""
    return _OPTION_PLACEHOLDER.sub(lambda match: _render_cli_option(*match.groups()), message)


def render_api_message(message: str) -> str:
    """Replace the placeholders in `message` with Python syntax."""
    return _OPTION_PLACEHOLDER.sub(lambda match: _render_api_argument(*match.groups()), message)


def _render_cli_option(name: str, value: str) -> str:
    if name == _SUBCOMMAND_KEY:
        return f"`mnbcli {value}`"
    return f"--{name.replace('_', '-')} {value}".rstrip()


def _render_api_argument(name: str, value: str) -> str:
    if name == _SUBCOMMAND_KEY:
        return f"mnbcli.{value}()"
    argument_name = _API_ARGUMENT_NAMES.get(name, name)
    if value[:1].isdigit() and value[0].isascii():
        return f"{argument_name}={value}"
    if not value or value.isupper():
        return argument_name
    is_shell_quoted = value[0] == value[-1] and value[0] in _QUOTE_CHARACTERS
    string_value = value[1:-1] if is_shell_quoted else value
    return f"{name}={string_value!r}"


def truncate_text(text: str, max_length: int) -> str:
    """Truncate `text` to `max_length` characters, including a final ellipsis."""
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def quote_text(text: str, max_length: int = 40) -> str:
    """Return `text` truncated, with line feeds escaped, in single quotes."""
    return "'" + truncate_text(text, max_length).replace("\n", r"\n") + "'"


def format_list(names: Sequence[str], max_count: int = 12) -> str:
    """Return up to `max_count` quoted `names`, followed by the number omitted."""
    quoted_names = ", ".join(map(quote_text, names[:max_count]))
    if len(names) <= max_count:
        return quoted_names
    return f"{quoted_names} and {len(names) - max_count:,} more"


def format_count(count: int, noun: str) -> str:
    """Return `count` with `noun` in the singular or plural: "1 row", "1,200 classes"."""
    if count == 1:
        return f"{count:,} {noun}"
    suffix = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{suffix}"
