"""The `inspect` workflow: the top terms of each class, or the statistics of specific terms."""

from collections.abc import Sequence

from mnbcli.analysis.top_terms import TermStats, find_top_terms, get_term_stats
from mnbcli.model.model import Model
from mnbcli.utils.errors import MnbError
from mnbcli.utils.message_format import format_subcommand, quote_text


def inspect_model(
    model: Model, model_name: str, max_terms: int, requested_terms: Sequence[str]
) -> tuple[list[list[str]], list[TermStats]]:
    """Return the most discriminative terms of each class, and the statistics of `requested_terms`.

    The first list is empty if any term is requested. `model_name` is for error messages.
    """
    if not requested_terms:
        return find_top_terms(model.counts, max_terms), []
    all_stats = []
    for term in requested_terms:
        term_stats = get_term_stats(model, term)
        if term_stats is None:
            raise MnbError(
                f"{quote_text(term)} is not in the vocabulary of {model_name}.",
                f"{format_subcommand('explain')} shows how a text is split into words.",
            )
        all_stats.append(term_stats)
    return [], all_stats
