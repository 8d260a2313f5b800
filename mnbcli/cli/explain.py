"""The `explain` subcommand."""

from functools import partial

import click

from mnbcli.cli.help import define_command
from mnbcli.cli.options.builders import LABEL_VALUE, add_count_option
from mnbcli.cli.options.execution import add_session_options
from mnbcli.cli.options.inputs import add_input_options, add_paths_argument, add_text_option
from mnbcli.cli.options.model import add_model_option
from mnbcli.cli.options.output import add_output_options
from mnbcli.cli.session import Session
from mnbcli.features.batch import Batch, RowMetadata
from mnbcli.features.tokenizer import TokenizerConfig, strip_markup
from mnbcli.io.formats.registry import HTML_FORMAT_NAME
from mnbcli.render.explanations import EXPLANATION_COLUMNS, ExplanationFormatter
from mnbcli.workflows.model_schema import build_model_schema
from mnbcli.workflows.predict import explain_batches
lazy from mnbcli.render.views.explanations import ExplanationView


@define_command(
    common_options="--model --text --against --words --output",
    examples=['mnbcli explain --text "The teacher coached the school team"'],
)
@add_paths_argument
@add_model_option()
@add_text_option
@click.option(
    "--against",
    "contrast_label",
    **LABEL_VALUE,
    help="Compare with this class, not the runner-up. If multi-label, explain this label.",
)
@add_count_option(
    "--words", minimum=1, default=8, help="The number of words to show for and against the label."
)
@add_input_options(has_label_options=False)
@add_output_options(HTML_FORMAT_NAME)
@add_session_options()
def explain(model_path: str, contrast_label: str | None, words: int, session: Session) -> None:
    """Show each word's contribution to a prediction.

    INPUT is read as predict reads it.
    """
    model = session.load_model(model_path)
    reader = session.open_inputs(build_model_schema(model, session.input_options))
    run_explanation = partial(
        explain_batches,
        model,
        reader.iter_blocks,
        context=session.context,
        contrast_label=contrast_label,
    )
    with session.open_output(is_streaming=True) as output:
        if output.is_table:
            view = ExplanationView(output.get_display(), model.tokenizer_config.spec, words)
            results = run_explanation(partial(_attach_texts, model.tokenizer_config))
            for first_row_number, (explanations, metadata, texts) in results:
                ids = metadata.resolve_ids(first_row_number)
                for explanation, document_id, text in zip(explanations, ids, texts, strict=True):
                    view.show_explanation(explanation, document_id, text)
        else:
            batches = run_explanation(ExplanationFormatter(output.formatter, model).format_batch)
            records = (
                (first_row_number, chunk)
                for first_row_number, chunks in batches
                for chunk in chunks
            )
            output.write_records(
                partial(output.formatter.format_header, EXPLANATION_COLUMNS), records
            )


def _attach_texts[Explanations](
    tokenizer_config: TokenizerConfig, explanations: Explanations, batch: Batch
) -> tuple[Explanations, RowMetadata, list[str]]:
    """Return `explanations`, the metadata of the rows, and their texts without markup."""
    stripped_batch = batch._replace(documents=strip_markup(batch.documents, tokenizer_config))
    row_indices = range(batch.row_count)
    metadata = batch.get_row_metadata(row_indices)
    return explanations, metadata, list(map(stripped_batch.get_text, row_indices))
