"""The --help of a subcommand: options in titled sections, with the most used ones first."""

from collections.abc import Callable, Sequence
from typing import Any

import click

_OPTIONS_BY_SECTION = {
    "Training": "--unlabelled --classes --encoder --alpha --prior",
    "Quality gates": "--min-accuracy --min-f1 --allow-class-changes",
    "Predictions": "--min-confidence --threshold --only --top --brief --keep --model-id",
    "Labels": "--multi-label --label --label-from --label-separator --exact-labels",
    "Tokenization": "--ngrams --binary --min-count --max-words --stop-words --keep-markup",
    "Columns": "--text-column --label-column --feature-column --id-column --sheet",
    "Input parsing": "--input-format --delimiter --no-input-header --quotes --quote-char "
    "--escape-char --encoding --encoding-errors --skip-bad",
    "Output": "--model --output --format --no-output-header --raw-cells",
    "Execution": "--reload --jobs --scheduler --quiet --help",
}
_SECTION_BY_OPTION = {
    name: section for section, names in _OPTIONS_BY_SECTION.items() for name in names.split()
}
_COMMON_SECTION = "Common options"
_FALLBACK_SECTION = "Other options"
_MAX_OPTION_COLUMN_WIDTH = 24


class SectionedHelpCommand(click.Command):
    """A command whose help lists `common_options` first, and the other options by section."""

    def __init__(self, *args: Any, common_options: Sequence[str] = (), **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._common_options = common_options

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write each section that has options to `formatter`."""
        records_by_section: dict[str, list[tuple[str, str]]] = {
            section: [] for section in (_COMMON_SECTION, *_OPTIONS_BY_SECTION, _FALLBACK_SECTION)
        }
        options_by_long_name = {
            max(parameter.opts, key=len): parameter
            for parameter in self.get_params(ctx)
            if isinstance(parameter, click.Option)
        }
        for name in dict.fromkeys([*self._common_options, *options_by_long_name]):
            if record := options_by_long_name[name].get_help_record(ctx):
                records_by_section[self._get_section(name)].append(record)
        for section, records in records_by_section.items():
            if records:
                with formatter.section(section):
                    formatter.write_dl(records, col_max=_MAX_OPTION_COLUMN_WIDTH)

    def _get_section(self, option_name: str) -> str:
        if option_name in self._common_options:
            return _COMMON_SECTION
        return _SECTION_BY_OPTION.get(option_name, _FALLBACK_SECTION)


def define_command(
    *, common_options: str, examples: Sequence[str]
) -> Callable[[Callable[..., Any]], click.Command]:
    """Return a decorator that makes a subcommand, whose help ends with `examples`.

    `common_options` holds the space-separated long names of the options to list first.
    """
    # "\b" stops click from rewrapping the paragraph.
    epilog = "\b\nExample:\n" + "\n".join(f"  {example}" for example in examples)
    return click.command(
        cls=SectionedHelpCommand, common_options=common_options.split(), epilog=epilog
    )
