"""Sample tables and functions that read input through `InputReader`, without a command."""

import json

from mnbcli.io.inputs import InputReader
from mnbcli.io.options import InputOptions
from mnbcli.io.schema import build_input_schema
from tests.helpers import make_csv

# The texts contain delimiters, quotes, a line break, a non-ASCII letter and no letters at all.
TICKETS = [
    ("refund, please; now", "billing"),
    ('the "app" crashes\nat start', "tech"),
    ("café invoice", "billing"),
    ("...", "tech"),
]
TICKETS_CSV = make_csv(TICKETS, lineterminator="\n")
TICKET_JSON_LINES = [json.dumps({"text": text, "label": label}) for text, label in TICKETS]


def read_batches(path, **options):
    """Return the parsed batches of the file at `path`. `options` are fields of `InputOptions`."""
    schema = build_input_schema(InputOptions(**options))
    reader = InputReader([str(path)], (), schema, lambda message: None)
    return [block.parse_batch() for block in reader.iter_blocks() if block]


def read_passthrough_rows(path, **options):
    """Return the values of the columns named by the `keep` option, as one list per row."""
    return [
        list(row)
        for batch in read_batches(path, **options)
        for row in zip(*batch.passthrough_columns, strict=True)
    ]
