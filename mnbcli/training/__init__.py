"""Counting documents, fitting model weights, and validating and calibrating on held-out scores.

`fit.py` is the entry point, and `tuning.py` describes what `train --tune` computes.

Terms that the package uses throughout:

- A row is one record of the input. The document counts of a model are counts of rows.
- A text is the term counts of a row, whatever its label.
- A sampled document represents all rows that have its text and its label, which is to say its
  fingerprint. `model/document_hashes.py` defines that hash and the others.
- A group is a set of near-duplicate documents (`near_duplicates.py`), which are held out together.
- Coverage is the proportion of a document's terms that are in the vocabulary.
"""
