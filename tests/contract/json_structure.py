"""Describe the keys of JSON values as text that a test can compare with a literal."""

# The keys of these objects are data (class names, tokens or column names), written as `*`.
MAPPING_NAMES = {
    "base",
    "chances",
    "class_thresholds",
    "classes",
    "confusion",
    "confusion.*",
    "contributions",
    "counts",
    "guesses",
    "kept",
    "log_likelihoods",
    "log_probs",
    "probabilities",
    "verdicts",
}


def describe_keys(values):
    """Return a line `path: key key ...` for each distinct object in `values`, at any depth.

    Keys are in output order. In a path, `$` is the root and `[]` is any element of an array.
    """
    lines = (line for value in values for line in _iterate_objects(value, "$"))
    return "\n".join(dict.fromkeys(lines))


def _iterate_objects(value, path):
    if isinstance(value, list):
        for element in value:
            yield from _iterate_objects(element, f"{path}[]")
    elif isinstance(value, dict):
        is_mapping = any(path.endswith(f".{name}") for name in MAPPING_NAMES)
        yield f"{path}: {'*' if is_mapping else ' '.join(value)}"
        for key, member in value.items():
            yield from _iterate_objects(member, f"{path}.{'*' if is_mapping else key}")
