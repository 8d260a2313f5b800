"""Feature extraction: batches of documents, vectorized tokenization, vocabularies and labels."""
