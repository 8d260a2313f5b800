"""The API functions that derive a new model from existing ones: `update`, `forget` and `merge`."""

from copy import replace

from mnbcli.api.arguments import validate_bool
from mnbcli.api.inputs import (
    Labels,
    Pairs,
    create_context,
    prepare_labelled_input,
    restrict_read_permission,
    validate_model,
)
from mnbcli.io.blocks import MAX_BLOCK_ROWS
from mnbcli.model.model import Model
from mnbcli.utils.files import combine_read_permissions
from mnbcli.workflows.batches import BlockStream
from mnbcli.workflows.merge import merge_and_refit
from mnbcli.workflows.update import UpdateOptions, forget_documents, update_model


def update(
    model: Model,
    pairs: Pairs | None = None,
    labels: Labels = None,
    *,
    fit_on: Pairs | None = None,
    allow_class_changes: bool = False,
    jobs: int | None = None,
) -> Model:
    """Return a new model that is also trained on `pairs`, as `mnbcli update` does.

    The counts equal those of training on all the documents. The smoothing, the calibration and any
    tuned weights are refitted if the new documents are a representative sample.

    Parameters
    ----------
    model : Model
        The model to start from. It is not modified.
    pairs : iterable of (text, label), table or Corpus, optional
        The documents to add, as for `train`. If they include all of the model's documents, only
        the others are added. It may be omitted if `fit_on` is passed.
    labels : iterable, optional
        The label of each text, if `pairs` contains only texts.
    fit_on : iterable of (text, label), table or Corpus, optional
        Labelled documents to fit the smoothing, the calibration and tuned weights on. They are not
        added to the counts.
    allow_class_changes : bool, default False
        Whether to accept a new class whose name resembles a typo of an existing one.
    jobs : int, optional
        The number of worker processes, as for `train`.

    Returns
    -------
    Model

    Raises
    ------
    MnbError
        If the input is invalid, or the vocabulary of `model` was pruned.
    """
    options = UpdateOptions(
        calibration_blocks=_open_calibration_input(model, fit_on),
        should_allow_class_changes=validate_bool("allow_class_changes", allow_class_changes),
    )
    if pairs is None and fit_on is not None:
        return update_model(model, None, create_context(jobs), options)
    model, open_input = prepare_labelled_input(model, pairs, labels)
    updated_model = update_model(model, open_input(MAX_BLOCK_ROWS), create_context(jobs), options)
    return restrict_read_permission(updated_model, pairs)


def forget(model: Model, pairs: Pairs, labels: Labels = None, *, jobs: int | None = None) -> Model:
    """Return a new model without the counts of `pairs`, as `mnbcli forget` does.

    Parameters
    ----------
    model : Model
        The model to start from. It is not modified.
    pairs : iterable of (text, label), table or Corpus
        The documents to remove, each with the label that it was trained with.
    labels : iterable, optional
        The label of each text, if `pairs` contains only texts.
    jobs : int, optional
        The number of worker processes, as for `train`.

    Returns
    -------
    Model

    Raises
    ------
    MnbError
        If `model` was not trained on one of the documents, has a pruned vocabulary, or contains
        pseudo-labelled documents.
    """
    model, open_input = prepare_labelled_input(model, pairs, labels)
    return forget_documents(model, open_input(MAX_BLOCK_ROWS), create_context(jobs))


def merge(first: Model, second: Model, *others: Model, fit_on: Pairs | None = None) -> Model:
    """Return a new model whose counts are the sum of the models' counts, as `mnbcli merge` does.

    Parameters
    ----------
    first, second, *others : Model
        The models to merge. They are not modified.
    fit_on : iterable of (text, label), table or Corpus, optional
        Labelled documents to fit the smoothing, the calibration and tuned weights on. They are not
        added to the counts. This is required if any model is tuned.

    Returns
    -------
    Model

    Raises
    ------
    MnbError
        If the models have incompatible settings, or one is tuned and `fit_on` is None.
    """
    models = [validate_model(model) for model in (first, second, *others)]
    model_names = [f"Model {number}" for number in range(1, len(models) + 1)]
    calibration_blocks = _open_calibration_input(first, fit_on)
    merged_model = merge_and_refit(models, model_names, calibration_blocks, create_context(None))
    read_permission = combine_read_permissions(*(model.read_permission for model in models))
    return replace(merged_model, read_permission=read_permission)


def _open_calibration_input(model: Model, fit_on: Pairs | None) -> BlockStream | None:
    if fit_on is None:
        return None
    _, open_input = prepare_labelled_input(model, fit_on, None)
    return open_input(MAX_BLOCK_ROWS)
