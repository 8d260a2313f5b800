"""The `vectorize` workflow: document-term counts over a model's vocabulary or the input's."""

from collections import Counter
from collections.abc import Iterator

from mnbcli.features.batch import Batch
from mnbcli.features.labels import LabelCell, strip_label_cell
from mnbcli.features.ragged_array import RaggedArray
from mnbcli.features.string_array import StringArray
from mnbcli.features.tokenizer import TokenizerConfig, tokenize_documents
from mnbcli.features.vocabulary import FrozenVocabulary
from mnbcli.model.count_matrix import prune_vocabulary
from mnbcli.training.bottom_k_sample import EMPTY_SAMPLE_LIMITS
from mnbcli.training.count_accumulator import TrainingSet
from mnbcli.training.options import TrainingOptions
from mnbcli.utils.message_format import format_count
from mnbcli.workflows.batches import BatchFormatter, BlockStream, WorkflowContext, map_batches
from mnbcli.workflows.counting import CountingPlan, Representation, RowSelection, count_documents


def vectorize_batches[Result](
    terms: StringArray,
    tokenizer_config: TokenizerConfig,
    blocks: BlockStream,
    format_batch: BatchFormatter[RaggedArray, Result],
    context: WorkflowContext,
) -> Iterator[tuple[int, Result]]:
    """Yield the first row number of each batch, and its formatted term counts.

    `format_batch` receives the counts of `terms`, and the batch with the labels to write.
    """
    vocabulary = FrozenVocabulary(terms)

    def vectorize_batch(batch: Batch) -> tuple[Result, int]:
        token_ids = tokenize_documents(batch.documents, tokenizer_config, vocabulary.lookup_ids)
        # Training skips a blank row but keeps a row without tokens, such as ":)". The two have the
        # same counts, so the blank row is written without its label.
        labels = batch.mask_labels()
        cleared_rows = [
            row for row in batch.find_blank_rows(token_ids) if strip_label_cell(labels[row]) != ""
        ]
        batch = batch._replace(labels=list(map(strip_label_cell, batch.mask_labels(cleared_rows))))
        term_counts = token_ids.filter_entries(token_ids.ids >= 0).sum_duplicates()
        return format_batch(term_counts, batch), len(cleared_rows)

    total_cleared_count = 0
    results = map_batches(
        lambda: vectorize_batch, blocks, context.add_prefork_hook(vocabulary.build_table)
    )
    for first_row_number, (result, cleared_count) in results:
        total_cleared_count += cleared_count
        yield first_row_number, result
    if total_cleared_count:
        rows = format_count(total_cleared_count, "row")
        context.warn(f"Omitted the label of {rows} with no text, which training skips.")


def count_labels(blocks: BlockStream, context: WorkflowContext) -> Counter[LabelCell]:
    """Return the label counts of `collect_vocabulary_and_labels`, without tokenizing."""

    def count_batch_labels(batch: Batch) -> Counter[LabelCell]:
        return Counter(map(strip_label_cell, batch.labels or ()))

    label_counts: Counter[LabelCell] = Counter()
    for _, counts in map_batches(lambda: count_batch_labels, blocks, context.suppress_warnings()):
        label_counts.update(counts)
    return label_counts


def collect_vocabulary_and_labels(
    blocks: BlockStream, options: TrainingOptions, context: WorkflowContext
) -> tuple[StringArray, Counter[LabelCell]]:
    """Return the pruned vocabulary of `blocks`, and the number of rows with each label.

    Warnings are suppressed, because `vectorize` reads the same input and emits them.
    """
    plan = CountingPlan(
        [Representation(options.build_tokenizer_config())], row_selection=RowSelection.ALL
    )
    result = count_documents(blocks, plan, context.suppress_warnings())
    (parts,) = result.parts
    if not parts:
        return StringArray.from_strings([]), result.ignored_labels
    counts = TrainingSet.merge_parts(parts, EMPTY_SAMPLE_LIMITS).counts
    pruned_counts, _ = prune_vocabulary(counts, options.min_count, options.max_words)
    return pruned_counts.terms, result.ignored_labels
