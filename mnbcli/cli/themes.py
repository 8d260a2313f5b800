"""The `themes` subcommand."""

import click
import numpy as np

from mnbcli.cli.help import define_command
from mnbcli.cli.options.execution import add_session_options
from mnbcli.cli.options.inputs import add_input_options, add_paths_argument
from mnbcli.cli.options.output import add_output_options
from mnbcli.cli.options.training import add_encoder_option
from mnbcli.cli.session import Session
from mnbcli.features.labels import LabelConfig
from mnbcli.io.blocks import MAX_BLOCK_ROWS
from mnbcli.io.formats.annotation import AnnotationColumn, AnnotationFields, AnnotationSchema
from mnbcli.io.formats.registry import HTML_FORMAT_NAME
from mnbcli.io.inputs import InputReader
from mnbcli.io.output_columns import PREDICTION_COLUMNS
from mnbcli.io.schema import InputRequirements, build_input_schema
from mnbcli.render.review_tables import format_topics
from mnbcli.semi_supervised.pool import DocumentPool
from mnbcli.semi_supervised.topics import TopicAssignment, find_topics
from mnbcli.utils.arrays import Array
from mnbcli.workflows.batches import BlockStream, load_batches
lazy from mnbcli.render.views.themes import render_topics


@define_command(
    common_options="--output --count --encoder --annotate",
    examples=["mnbcli themes sample_data/feedback.csv -o classes.csv"],
)
@add_paths_argument
@click.option(
    "--count",
    "topic_count",
    type=click.IntRange(1, 1000),
    metavar="K",
    help="The number of themes to find.",
)
@add_encoder_option
@click.option("--annotate", is_flag=True, help="Write a copy of the input, with each row's theme.")
@add_input_options(has_label_options=False)
@add_output_options(HTML_FORMAT_NAME)
@add_session_options(has_jobs=False)
def themes(topic_count: int | None, encoder: str | None, annotate: bool, session: Session) -> None:
    """Cluster unlabelled documents into named themes.

    -o FILE.csv or .xlsx writes a table of classes. Rename, merge or delete its rows, and pass it
    to train --classes.
    """
    requirements = InputRequirements(allows_unlabelled=True, retains_records=annotate)
    reader = session.open_inputs(build_input_schema(session.input_options, requirements))
    if annotate:
        _write_annotated_copy(reader, topic_count, encoder, session)
        return
    with session.open_output() as output:
        _, assignment = _cluster_documents(reader.iter_blocks(), topic_count, encoder, session)
        session.messages.clear_progress()
        if output.is_table:
            output.get_display().show_renderables(render_topics(assignment.topics, output.is_html))
        else:
            output.sink.write(format_topics(output.formatter, assignment.topics))


def _cluster_documents(
    blocks: BlockStream, topic_count: int | None, encoder_name: str | None, session: Session
) -> tuple[DocumentPool, TopicAssignment]:
    """Load `blocks` into memory, and return the documents and their topics."""
    context = session.context
    batches = load_batches(blocks, context)
    resources = session.load_resources(encoder_name, classes_path=None)
    pool = DocumentPool(batches, LabelConfig(), resources, context.report_progress)
    with context.enable_threads():
        return pool, find_topics(pool, topic_count)


def _write_annotated_copy(
    reader: InputReader, topic_count: int | None, encoder_name: str | None, session: Session
) -> None:
    """Write a copy of the input with the name of each row's topic as its predicted label."""
    with session.open_annotated_output(reader, MAX_BLOCK_ROWS) as (annotation, output):
        pool, assignment = _cluster_documents(annotation.blocks, topic_count, encoder_name, session)
        topic_names = tuple(topic.label for topic in assignment.topics)
        schema = AnnotationSchema(PREDICTION_COLUMNS[:1], [topic_names], should_filter_rows=False)
        format_batch, write_batches = annotation.create_annotator(
            schema, output, session.context.warn
        )

        def build_fields(topic_indices: Array) -> AnnotationFields:
            row_indices = np.arange(len(topic_indices))
            return AnnotationFields(row_indices, [AnnotationColumn(topic_names, topic_indices)])

        indices_per_batch = np.split(assignment.topic_indices, pool.batch_offsets[1:-1])
        write_batches(
            format_batch(build_fields(topic_indices), batch)
            for (_, batch), topic_indices in zip(pool.batches, indices_per_batch, strict=True)
        )
