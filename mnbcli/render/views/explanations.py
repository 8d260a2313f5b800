"""The view of `explain`: the contribution of each word to a document's prediction."""

import math

from rich.console import RenderableType
from rich.rule import Rule
from rich.text import Text

from mnbcli.analysis.attribution import Attribution, TermAttribution
from mnbcli.analysis.explanation import Explanation
from mnbcli.features.tokenizer_versions import TokenizerSpec
from mnbcli.io.record_formatter import format_float
from mnbcli.render.views.charts import HtmlOnly, render_bar, render_summary
from mnbcli.render.views.components import (
    DIM_STYLE,
    LABEL_STYLE,
    NEGATIVE_STYLE,
    POSITIVE_STYLE,
    KeyValueRow,
    Renderables,
    create_table,
    escape_text,
    format_percent,
    format_probability,
    render_class_name,
    render_heading,
    render_key_value_table,
    render_note,
    render_truncated,
)
from mnbcli.render.views.display import Display
from mnbcli.render.views.highlighting import (
    compute_contribution_scale,
    render_highlighted_document,
    truncate_document,
)
from mnbcli.utils.message_format import format_count, format_list

_MAX_BAR_WIDTH = 24
_MAX_TERM_WIDTH = 26
_MAX_OOV_TOKENS = 30
_MAX_OOV_TOKEN_LENGTH = 40
_DETAILS_TITLE = "Details"
_CALCULATION_HEADING = "Calculation, in natural logarithms"


class ExplanationView:
    """Shows explanations, each with up to `max_terms` terms for and against its label."""

    def __init__(self, display: Display, tokenizer_spec: TokenizerSpec, max_terms: int) -> None:
        self._display = display
        self._tokenizer_spec = tokenizer_spec
        self._max_terms = max_terms
        self._width = display.width

    def show_explanation(
        self, explanation: Explanation | None, document_id: str, text: str
    ) -> None:
        """Show the section of one document. `explanation` is None for an invalid row."""
        title = render_truncated(f"Document {document_id}", self._width - 4, "bold")
        renderables: list[RenderableType] = [Rule(title, align="left", style=DIM_STYLE)]
        if explanation is None:
            renderables.append(Text("This row is invalid, and was skipped.", "yellow"))
        else:
            renderables += self._render_body(explanation, text)
        self._display.show_renderables([*renderables, ""])

    def _render_body(self, explanation: Explanation, text: str) -> Renderables:
        attribution = Attribution.from_explanation(explanation, self._tokenizer_spec)
        label = explanation.label
        runner_up = explanation.runner_up
        if explanation.verdicts:
            yield from self._render_multi_label(explanation, text)
        elif label is not None and runner_up is not None:
            yield from self._render_single_label(
                label, runner_up, explanation.confidence, attribution, text
            )
        else:
            if text:
                yield escape_text(truncate_document(text, self._width))
                yield ""
            reason = Text(_format_abstention_reason(explanation), "yellow")
            yield render_key_value_table(("Prediction", reason))
        if attribution.oov_tokens:
            yield from _render_oov_tokens(attribution.oov_tokens)
        if label is not None and runner_up is not None:
            yield HtmlOnly(details_title=_DETAILS_TITLE)
            yield from _render_posterior_calculation(explanation, label, runner_up, self._width)

    def _render_single_label(
        self, label: str, runner_up: str, confidence: float, attribution: Attribution, text: str
    ) -> Renderables:
        """Yield the evidence for `label` against `runner_up`."""
        styled_label = escape_text(label, LABEL_STYLE)
        confidence_clause = f", with {format_probability(confidence)} confidence"
        yield render_summary(
            Text.assemble("The model predicted ", styled_label, confidence_clause, ".")
        )
        yield from self._render_document(text, attribution, (f"for {label}", f"for {runner_up}"))
        yield render_key_value_table(
            ("Prediction", Text.assemble(styled_label, confidence_clause)),
            ("Runner-up", escape_text(runner_up)),
        )
        negative_heading = render_heading("Evidence for ") + escape_text(runner_up, NEGATIVE_STYLE)
        yield from self._render_contributions(attribution.terms, label, negative_heading)
        yield ""
        yield render_note(
            "Adding 0.69 to the log odds doubles the odds of one class against the other."
        )

    def _render_multi_label(self, explanation: Explanation, text: str) -> Renderables:
        """Yield the evidence for and against each explained label."""
        predicted_labels = explanation.labels or []
        label_list = format_list(predicted_labels) if predicted_labels else "no label"
        yield render_summary(escape_text(f"The model predicted {label_list}."))
        for index, (label, decision) in enumerate((explanation.verdicts or {}).items()):
            attribution = Attribution.from_explanation(explanation, self._tokenizer_spec, label)
            rows: list[KeyValueRow] = []
            if index == 0:
                rows.append(("Labels", escape_text(", ".join(predicted_labels) or "none")))
            else:
                yield ""
            yield from self._render_document(text, attribution, (f"for {label}", "against it"))
            description = _format_decision(
                label in predicted_labels, decision.chance, decision.threshold
            )
            rows.append(
                ("Decision", Text.assemble(escape_text(label, LABEL_STYLE), f" {description}"))
            )
            yield render_key_value_table(*rows)
            negative_heading = render_heading("Evidence against ") + escape_text(
                label, NEGATIVE_STYLE
            )
            yield from self._render_contributions(attribution.terms, label, negative_heading)
            yield HtmlOnly(details_title=_DETAILS_TITLE)
            total_contribution = sum(term.log_odds_contribution for term in attribution.terms)
            yield from _render_log_odds_calculation(explanation, label, total_contribution)
            yield HtmlOnly(is_details_end=True)
        yield ""
        yield render_note("Adding 0.69 to the log odds doubles the odds of the label.")

    def _render_document(
        self, text: str, attribution: Attribution, legend: tuple[str, str]
    ) -> Renderables:
        if text:
            yield from render_highlighted_document(
                text, attribution, legend, self._tokenizer_spec, self._display
            )
            yield ""

    def _render_contributions(
        self, terms: list[TermAttribution], label: str, negative_heading: Text
    ) -> Renderables:
        """Yield the terms for `label` and those against it. `terms` is in descending order."""
        scale = compute_contribution_scale(term.log_odds_contribution for term in terms)
        positive_terms = [term for term in terms if term.log_odds_contribution > 0]
        negative_terms = [term for term in reversed(terms) if term.log_odds_contribution < 0]
        yield render_heading("Evidence for ") + escape_text(label, POSITIVE_STYLE)
        yield from self._render_term_table(positive_terms, scale, POSITIVE_STYLE)
        yield negative_heading
        yield from self._render_term_table(negative_terms, scale, NEGATIVE_STYLE)

    def _render_term_table(
        self, terms: list[TermAttribution], scale: float, style: str
    ) -> Renderables:
        """Yield the absolute contributions of `terms`. One of size `scale` has a full bar."""
        if not terms:
            yield render_note("None.")
            return
        term_width = min(_MAX_TERM_WIDTH, self._width // 3)
        bar_width = min(_MAX_BAR_WIDTH, self._width // 4)
        table = create_table("word", "count", "log odds", "", numeric_stop=3)
        table.columns[0].width = term_width
        table.columns[2].width = 8
        for term in terms[: self._max_terms]:
            magnitude = abs(term.log_odds_contribution)
            table.add_row(
                render_truncated(term.term, term_width),
                f"{term.occurrence_count:,}",
                f"{magnitude:.2f}" if math.isfinite(magnitude) else "infinite",
                render_bar(min(magnitude / scale, 1), bar_width, style),
            )
        yield table
        if omitted_terms := terms[self._max_terms :]:
            omitted_total = sum(abs(term.log_odds_contribution) for term in omitted_terms)
            omitted_words = format_count(len(omitted_terms), "more word")
            yield render_note(f"{omitted_words}, adding {omitted_total:.2f} in total.")


def _format_decision(is_predicted: bool, probability: float, threshold: float) -> str:
    """Return the clause that states whether a label is predicted, and why."""
    if not is_predicted:
        outcome = "is not predicted"
    elif probability < threshold:
        outcome = "is predicted as the most probable"
    else:
        outcome = "is predicted"
    return (
        f"{outcome}: probability {format_probability(probability)}, "
        f"threshold {format_percent(threshold)}"
    )


def _format_abstention_reason(explanation: Explanation) -> str:
    if explanation.status == "unsure":
        return "unsure: vocabulary coverage is far below that of the training documents"
    if explanation.words:
        return "no evidence: every class has a word with zero probability"
    return "no evidence: no word is in the vocabulary"


def _render_oov_tokens(tokens: list[str]) -> Renderables:
    yield render_heading("Out-of-vocabulary words (ignored)")
    token_list = ", ".join(token[:_MAX_OOV_TOKEN_LENGTH] for token in tokens[:_MAX_OOV_TOKENS])
    omitted_count = len(tokens) - _MAX_OOV_TOKENS
    if omitted_count > 0:
        token_list += f" and {omitted_count:,} more"
    yield escape_text(token_list)


def _render_log_odds_calculation(
    explanation: Explanation, label: str, total_contribution: float
) -> Renderables:
    """Yield the steps from the base log odds of `label` to its log-probability."""
    yield render_heading(_CALCULATION_HEADING)
    base_log_odds = explanation.base[label]
    table = create_table("", "")
    table.show_header = False
    table.add_row("base log odds", format_float(base_log_odds))
    table.add_row("+ word contributions", format_float(total_contribution))
    table.add_row("= log odds", format_float(base_log_odds + total_contribution))
    table.add_row("log P(label | x)", format_float(explanation.log_probs[label]), style="bold")
    yield table


def _render_posterior_calculation(
    explanation: Explanation, label: str, runner_up: str, width: int
) -> Renderables:
    """Yield the terms of the log posterior of `label` and of `runner_up`, side by side."""
    class_names = label, runner_up
    term_totals = [
        math.fsum(term.contributions[name] for term in explanation.words) for name in class_names
    ]
    base_scores = [explanation.base[name] for name in class_names]
    log_coefficient = explanation.log_coefficient
    if log_coefficient is None:  # a tuned model has no likelihood
        steps = [("bias", base_scores), ("+ word weights", term_totals)]
    else:
        steps = [
            ("multinomial coefficient", [log_coefficient] * 2),
            ("+ words, Σ count × log p", term_totals),
            ("= likelihood, log P(x | class)", [log_coefficient + total for total in term_totals]),
            ("+ prior, log P(class)", base_scores),
        ]
    label_score = base_scores[0] + term_totals[0] + (log_coefficient or 0)
    log_normalizer = label_score - explanation.log_probs[label]
    steps.append(("− log-sum-exp over all classes", [log_normalizer] * 2))
    yield render_heading(_CALCULATION_HEADING)
    name_width = (width - 36) // 2
    table = create_table(
        "", *(render_class_name(name, name_width, style="") for name in class_names)
    )
    for description, values in steps:
        table.add_row(description, *map(format_float, values))
    log_posteriors = (format_float(explanation.log_probs[name]) for name in class_names)
    table.add_row("= posterior, log P(class | x)", *log_posteriors, style="bold")
    yield table
