"""The `evaluate` workflow: comparing a model's predictions with the labels of the input."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from mnbcli.analysis.batch_metrics import (
    UNKNOWN_CLASS_INDEX,
    BatchMetrics,
    LabelledPredictions,
    compute_multiclass_metrics,
    compute_multilabel_metrics,
)
from mnbcli.analysis.comparison import ModelComparison
from mnbcli.analysis.evaluation import Evaluation, Misclassification
from mnbcli.analysis.multilabel_evaluation import MultiLabelEvaluation
from mnbcli.features.batch import Batch, RowMetadata
from mnbcli.features.label_sets import create_label_encoder
from mnbcli.features.labels import LabelList, check_class_count
from mnbcli.features.ragged_array import RaggedArray
from mnbcli.features.tokenizer import tokenize_documents
from mnbcli.features.vocabulary import Vocabulary
from mnbcli.model.decision import DEFAULT_POLICY, DecisionPolicy
from mnbcli.model.document_hashes import DocumentHasher
from mnbcli.model.model import Model
from mnbcli.utils.arrays import Array, count_occurrences, take_column_rows
from mnbcli.utils.errors import MnbError, UsageError, WarningCallback
from mnbcli.utils.message_format import format_count, format_list, format_option
from mnbcli.workflows.batches import (
    BlockStreamFactory,
    WorkflowContext,
    compute_max_block_rows,
    map_batches,
)
from mnbcli.workflows.predict import predict_batch

# A warning is emitted if a larger proportion of the input consists of training documents.
_MAX_TRAINING_OVERLAP = 0.2


class _BatchEvaluation(NamedTuple):
    """One model's results on one batch."""

    metrics: BatchMetrics
    misclassified_rows: RowMetadata
    unlabelled_row_count: int


def evaluate_model(
    model: Model,
    open_input: BlockStreamFactory,
    policy: DecisionPolicy,
    max_mistakes: int,
    context: WorkflowContext,
    baseline_model: Model | None = None,
) -> Evaluation:
    """Return the metrics of `model` on the labelled rows, and its most confident mistakes.

    `baseline_model` is compared with it on the documents that neither was trained on.
    """
    evaluation_class = MultiLabelEvaluation if model.is_multi_label else Evaluation
    evaluation = evaluation_class(model.classes)
    comparison = ModelComparison()
    unlabelled_row_count = 0
    class_name_by_key = {model.label_config.get_class_key(name): name for name in model.classes}

    def resolve_class_name(raw_label: str) -> str:
        """Return the model's name for `raw_label`, or the first form in which it occurred."""
        return class_name_by_key.setdefault(model.label_config.get_class_key(raw_label), raw_label)

    blocks = open_input(compute_max_block_rows(len(model.classes)))
    if baseline_model and baseline_model.is_multi_label != model.is_multi_label:
        raise UsageError(
            f"{format_option('against')} cannot compare a multi-label and a single-label model."
        )
    evaluate_batch = partial(_evaluate_models, model, policy, max_mistakes, baseline_model)
    results = map_batches(
        lambda: evaluate_batch, blocks, context.add_prefork_hook(model.initialize_caches)
    )
    for first_row_number, (result, baseline_result) in results:
        if baseline_result is not None:
            comparison.add_batch(
                result.metrics.document_flags, baseline_result.metrics.document_flags
            )
        evaluation.add_batch(result.metrics, resolve_class_name)
        check_class_count(len(class_name_by_key) - len(model.classes))
        evaluation.mistakes.extend(
            _iter_mistakes(result, first_row_number, resolve_class_name, model.is_multi_label)
        )
        evaluation.mistakes.sort(key=lambda mistake: -mistake.confidence)
        del evaluation.mistakes[max_mistakes:]
        unlabelled_row_count += result.unlabelled_row_count

    if not evaluation.documents:
        raise MnbError(
            "The input has no labelled documents.",
            f"Check the file and {format_option('label_column')}.",
        )
    if baseline_model and not comparison.document_count:
        raise MnbError(
            "Every document is in the training data of at least one of the models.",
            "Compare them on held-out documents.",
        )
    evaluation.comparison = comparison if baseline_model else None
    _warn_about_input(evaluation, unlabelled_row_count, context.warn)
    return evaluation


def _evaluate_models(
    model: Model,
    policy: DecisionPolicy,
    max_mistakes: int,
    baseline_model: Model | None,
    batch: Batch,
) -> tuple[_BatchEvaluation, _BatchEvaluation | None]:
    """Return the results of `model` and of `baseline_model` on `batch`."""
    result = _evaluate_batch(model, policy, max_mistakes, batch)
    if baseline_model is None:
        return result, None
    return result, _evaluate_batch(baseline_model, DEFAULT_POLICY, 0, batch)


def _evaluate_batch(
    model: Model, policy: DecisionPolicy, max_mistakes: int, batch: Batch
) -> _BatchEvaluation:
    label_encoder = create_label_encoder(model.label_config)
    term_ids = model.extract_term_ids(batch.documents)
    labelled_rows, label_ids = label_encoder.encode_labels(batch.mask_labels())
    predictions = take_column_rows(predict_batch(model, policy, batch, term_ids), labelled_rows)
    class_indices = model.encode_labels(label_encoder.raw_labels)
    class_indices[class_indices < 0] = UNKNOWN_CLASS_INDEX
    is_in_training_set = _find_training_documents(
        model, batch, term_ids, labelled_rows, label_encoder.get_hashes(label_ids)
    )
    labelled_predictions = LabelledPredictions(
        predictions=predictions,
        label_encoder=label_encoder,
        label_ids=label_ids,
        classes=model.classes,
        class_indices=class_indices,
        is_in_training_set=is_in_training_set,
    )
    if model.is_multi_label:
        metrics = compute_multilabel_metrics(labelled_predictions, max_mistakes)
    else:
        metrics = compute_multiclass_metrics(labelled_predictions, max_mistakes)
    unlabelled_row_count = batch.row_count - len(labelled_rows) - len(batch.row_errors)
    return _BatchEvaluation(
        metrics, batch.get_row_metadata(metrics.misclassified_rows), unlabelled_row_count
    )


def _find_training_documents(
    model: Model, batch: Batch, term_ids: RaggedArray, rows: Array, label_hashes: Array
) -> Array:
    """Return a mask of the `rows` whose text and label match a fingerprint of `model`."""
    if model.is_pruned or not model.tokenizer_config.has_numeric_tokens:
        # A fingerprint covers all terms, including those that this model has dropped.
        vocabulary = Vocabulary()
        tokenizer_config = model.tokenizer_config._replace(has_numeric_tokens=True)
        all_term_ids = tokenize_documents(
            batch.documents, tokenizer_config, vocabulary.add_terms
        ).take_rows(rows)
        candidates = np.arange(len(rows))
        content_hashes = DocumentHasher().compute_content_hashes(all_term_ids, vocabulary.terms)
    else:
        candidates, content_hashes = model.compute_content_hashes(term_ids.take_rows(rows))
    fingerprints = content_hashes + label_hashes[candidates]
    is_in_training_set = np.zeros(len(rows), bool)
    is_in_training_set[candidates] = count_occurrences(fingerprints, model.counts.fingerprints) > 0
    return is_in_training_set


def _iter_mistakes(
    result: _BatchEvaluation,
    first_row_number: int,
    resolve_class_name: Callable[[str], str],
    is_multi_label: bool,
) -> Iterator[Misclassification]:
    """Yield the misclassifications of a batch, with their row ids and excerpts."""
    rows = zip(
        result.metrics.misclassifications,
        result.misclassified_rows.resolve_ids(first_row_number),
        result.misclassified_rows.excerpts,
        strict=True,
    )
    for (confidence, raw_true_labels, raw_predicted_labels), row_id, excerpt in rows:
        true_labels = LabelList(map(resolve_class_name, raw_true_labels))
        predicted_labels = LabelList(map(resolve_class_name, raw_predicted_labels))
        yield Misclassification(
            confidence=confidence,
            id=row_id,
            label=true_labels if is_multi_label else true_labels[0],
            predicted=predicted_labels if is_multi_label else predicted_labels[0],
            text=excerpt,
        )


def _warn_about_input(
    evaluation: Evaluation, unlabelled_row_count: int, warn: WarningCallback
) -> None:
    """Warn about unlabelled rows, overlap with the training data, and unknown labels."""
    if unlabelled_row_count:
        warn(f"Skipped {format_count(unlabelled_row_count, 'row')} with no label.")
    if evaluation.learnt > _MAX_TRAINING_OVERLAP * evaluation.documents:
        warn(
            f"The model was trained on {evaluation.learnt:,} of these {evaluation.documents:,} "
            "documents, so the metrics are optimistic. Evaluate it on held-out documents."
        )
    if unknown_labels := evaluation.get_unknown_labels():
        warn(
            "These labels are not classes of the model, and count as errors: "
            f"{format_list(unknown_labels)}."
        )
