"""Multi-label models, which score each label against the rest (one-vs-rest) as log odds."""
