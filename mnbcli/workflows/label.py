"""The state of an interactive active-learning session, which refits while the user reads."""

import threading
from itertools import chain
from typing import NamedTuple

import numpy as np

from mnbcli.analysis.labelling_progress import LabellingProgress, estimate_labelling_progress
from mnbcli.features.label_sets import EMPTY_LABEL_SET_CELL, format_label_cell
from mnbcli.features.labels import check_class_count, check_label_length
from mnbcli.semi_supervised.pool import DocumentPool

_QUERIES_PER_PLAN = 40
# Rows that active learning selects are harder than average. Accuracy is therefore measured on
# random rows, and one prompt in this many is random.
_RANDOM_SAMPLE_INTERVAL = 3
# A pool of up to this many rows is refitted before each prompt, with no noticeable delay.
_MAX_SYNCHRONOUS_REFIT_ROWS = 300


class LabelPrompt(NamedTuple):
    """A row for the user to label."""

    row_index: int
    id: str
    text: str
    ranked_classes: list[str]  # in descending order of probability
    is_random_sample: bool


class _Response(NamedTuple):
    prompt: LabelPrompt
    labels: list[str] | None  # None if the row was skipped


class LabellingSession:
    """Selects the rows of a pool to label, and records the user's responses."""

    def __init__(self, pool: DocumentPool) -> None:
        self.classes = pool.classes.copy()
        self._pool = pool
        self._class_indices_by_row = pool.labels_by_row.copy()
        self._candidate_rows = pool.get_candidate_rows()
        self._responses: list[_Response] = []
        self._prompted_rows: set[int] = set()
        self._undone_prompts: list[LabelPrompt] = []  # a stack of the prompts to repeat
        self._refit_thread = threading.Thread()
        self._is_plan_stale = False
        self._rebuild_query_plan()

    @property
    def labels_by_row(self) -> dict[int, str]:
        """The label cell of each row that was labelled in this session."""
        format_cell = format_label_cell if self._pool.label_config.is_multi_label else "".join
        return {
            response.prompt.row_index: format_cell(response.labels)
            for response in self._responses
            if response.labels is not None
        }

    @property
    def progress(self) -> LabellingProgress:
        """The number of labels so far, and the accuracy of the top class on the random rows."""
        is_top_class_correct = [
            bool(prompt.ranked_classes) and prompt.ranked_classes[0] in labels
            for prompt, labels in self._responses
            if prompt.is_random_sample and labels is not None
        ]
        return estimate_labelling_progress(
            self._pool.row_count,
            len(self._class_indices_by_row),
            len(self._get_used_class_indices()),
            is_top_class_correct,
        )

    def get_next_prompt(self) -> LabelPrompt | None:
        """Return the next row to label, or None if every row has been prompted for."""
        if self._undone_prompts:
            return self._undone_prompts[-1]
        if self._is_plan_stale and self._pool.row_count <= _MAX_SYNCHRONOUS_REFIT_ROWS:
            self._rebuild_query_plan()
        plan = self._query_plan  # read once, because the refit thread may replace it
        is_random_sample = (len(self._responses) + 1) % _RANDOM_SAMPLE_INTERVAL == 0
        planned_rows = () if is_random_sample else plan.row_indices
        rows = chain(planned_rows, map(int, self._candidate_rows))
        row = next((row for row in rows if row not in self._prompted_rows), None)
        if row is None:
            return None
        # A class that is newer than the plan has no probability yet, and is ranked last.
        ranking = dict.fromkeys([*plan.rank_classes(row), *range(len(self.classes))])
        used_indices = self._get_used_class_indices()
        row_id, text = self._pool.get_id_and_text(row)
        return LabelPrompt(
            row_index=row,
            id=row_id,
            text=text,
            ranked_classes=[self.classes[index] for index in ranking if index in used_indices],
            is_random_sample=is_random_sample,
        )

    def start_background_refit(self) -> None:
        """Rebuild a stale query plan in a thread. Call this while waiting for a response."""
        if self._is_plan_stale and not self._refit_thread.is_alive():
            self._refit_thread = threading.Thread(target=self._rebuild_query_plan, daemon=True)
            self._refit_thread.start()

    def record_labels(self, prompt: LabelPrompt, labels: list[str] | None) -> None:
        """Record the response to `prompt`. None skips the row, and [] is the empty label set."""
        if labels is not None:
            class_indices = list(dict.fromkeys(map(self._get_or_add_class, labels)))
            labels = [self.classes[index] for index in class_indices]
            if not class_indices:
                class_indices = [self._get_or_add_class(EMPTY_LABEL_SET_CELL)]
            self._class_indices_by_row[prompt.row_index] = class_indices
            self._is_plan_stale = True
        self._responses.append(_Response(prompt, labels))
        self._prompted_rows.add(prompt.row_index)
        if self._undone_prompts:
            self._undone_prompts.pop()

    def undo_last_response(self) -> None:
        """Discard the last response, so that its prompt is repeated."""
        if not self._responses:
            return
        prompt = self._responses.pop().prompt
        self._class_indices_by_row.pop(prompt.row_index, None)
        self._is_plan_stale = True
        self._undone_prompts.append(prompt)

    def _get_used_class_indices(self) -> set[int]:
        """Return the classes with a description or a labelled row, except the empty label set."""
        indices = set(chain(self._pool.description_classes, *self._class_indices_by_row.values()))
        if self._pool.label_config.is_multi_label:
            return {index for index in indices if self.classes[index] != EMPTY_LABEL_SET_CELL}
        return indices

    def _get_or_add_class(self, label: str) -> int:
        """Return the class index of `label`, appending it to `classes` if it is new."""
        get_class_key = self._pool.label_config.get_class_key
        class_keys = list(map(get_class_key, self.classes))
        key = get_class_key(label)
        if key in class_keys:
            return class_keys.index(key)
        check_label_length(label)
        check_class_count(len(self.classes) + 1)
        self.classes.append(label)
        return len(class_keys)

    def _rebuild_query_plan(self) -> None:
        """Refit to a snapshot of the labels, and select the next rows to prompt for."""
        self._is_plan_stale = False
        class_indices_by_row = self._class_indices_by_row.copy()
        is_prompted = np.isin(self._candidate_rows, list(self._prompted_rows))
        remaining_rows = self._candidate_rows[~is_prompted]
        self._query_plan = self._pool.build_query_plan(
            class_indices_by_row, len(self.classes), remaining_rows, _QUERIES_PER_PLAN
        )
