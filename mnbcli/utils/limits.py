"""Resource limits. docs/limits.md gives the time and memory used at each."""

MAX_DOCUMENT_BYTES = 64 * 2**20
# A row is a document with its label, id, quotes and escapes.
MAX_ROW_BYTES = MAX_DOCUMENT_BYTES + 4 * 2**20
# NFKC expands some single characters to whole phrases.
MAX_NORMALIZED_BYTES = 2 * MAX_DOCUMENT_BYTES
MAX_LABEL_LENGTH = 1_000
MAX_CLASSES = 10_000
MAX_COLUMNS = 1_000_000
MAX_VOCABULARY_SIZE = 30_000_000
# Nonzero entries of the sparse (term, class) count matrix.
MAX_NONZEROS = 100_000_000
MAX_MODEL_BYTES = 4 * 2**30
MAX_COUNT_TABLE_VALUE = 1_000_000_000
# The nesting of a JSON value that --keep copies. Serializing takes a few stack frames per level.
MAX_JSON_DEPTH = 200
# The body of a mail message with more parts, or deeper nesting, is read as one part.
MAX_MIME_PARTS = 100_000
MAX_MIME_DEPTH = 950
MAX_NGRAM_SIZE = 5
MAX_JOBS = 256

# Inputs that cannot be streamed. Sizes are after decompression.
MAX_JSON_OBJECT_BYTES = 128 * 2**20
MAX_ARCHIVE_BYTES = 4 * 2**30
MAX_ARCHIVE_MEMBERS = 250_000
MAX_OFFICE_DOCUMENT_BYTES = 128 * 2**20
MAX_WORKBOOK_BYTES = 512 * 2**20
MAX_WORKBOOK_MEMORY_BYTES = 1800 * 2**20

# Unlabelled input is sampled down to this size. Nonzeros are unique (document, term) entries.
MAX_UNLABELLED_DOCUMENTS = 200_000
MAX_UNLABELLED_NONZEROS = 20_000_000
# The number of sampled documents that an encoder embeds.
MAX_ENCODED_DOCUMENTS = 50_000

# `audit` and `label` keep each document's unique terms, and its score for each class, in memory.
MAX_IN_MEMORY_NONZEROS = 100_000_000
MAX_IN_MEMORY_SCORES = 30_000_000
