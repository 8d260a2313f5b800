"""The SpamAssassin public corpus. A message is the path SUBSET/NUMBER.HASH."""

import shutil
import tarfile
from pathlib import Path

LABELS = "ham", "spam"


def extract_messages(corpora_directory):
    """Extract the corpus into corpus/, unless that exists, and return its sorted message paths."""
    if not Path("corpus").exists():
        with tarfile.open(corpora_directory / "as-published/spamassassin.tar.xz") as archive:
            archive.extractall("corpus", filter="data")
    return sorted(Path("corpus").glob("*/*"))


def get_label(message_path):
    """Return "spam" or "ham", from the name of the directory of `message_path`."""
    return "spam" if message_path.parent.name.startswith("spam") else "ham"


def is_in_random_test_set(message_path):
    """Return whether the hash in the file name starts with a digit from 0 to 4."""
    return message_path.suffix[1] in "01234"


def is_in_temporal_test_set(message_path):
    """Return whether the message is in easy_ham_2 or spam_2, or has an odd number in hard_ham."""
    subset = message_path.parent.name
    return subset.endswith("_2") or (subset == "hard_ham" and int(message_path.stem) % 2 == 1)


SPLITS = {"random": is_in_random_test_set, "temporal": is_in_temporal_test_set}


def link_by_label(message_paths, output_directory):
    """Replace `output_directory` with hard links to the messages, in one subdirectory per label."""
    shutil.rmtree(output_directory, ignore_errors=True)
    for path in message_paths:
        label_directory = Path(output_directory, get_label(path))
        label_directory.mkdir(parents=True, exist_ok=True)
        (label_directory / f"{path.parent.name}-{path.name}").hardlink_to(path)
