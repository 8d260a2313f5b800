"""Check that saving a model is atomic, by sending SIGKILL to `train` at random times.

After each kill, the model file must load as either the old model or the new one.
"""

import random
import subprocess
import time
from collections import Counter
from itertools import batched
from pathlib import Path
from string import ascii_lowercase

import mnbcli
from benchmarks.datasets import write_csv
from benchmarks.harness import ENVIRONMENT, MNBCLI_EXECUTABLE, enter_temporary_directory

KILL_COUNT = 200
MODEL_PATH = "model.joblib"
OLD_SAMPLES = [("old", "a"), ("model", "b")]
NEW_DOCUMENT_COUNT = 2000
WORDS_PER_DOCUMENT = 100
TRAIN_ARGUMENTS = [MNBCLI_EXECUTABLE, "train", "new.csv", "-m", MODEL_PATH, "--alpha", "1"]


def write_training_data(rng):
    """Write new.csv. Its words are unique, so that saving is a large proportion of `train`."""
    word_count = NEW_DOCUMENT_COUNT * WORDS_PER_DOCUMENT
    words = ("".join(rng.choices(ascii_lowercase, k=40)) for _ in range(word_count))
    texts = map(" ".join, batched(words, WORDS_PER_DOCUMENT, strict=True))
    write_csv("new.csv", [("ab"[index % 2], text) for index, text in enumerate(texts)])


def kill_training_after(delay_seconds):
    """Kill a `train` that replaces the old model, and return "old" or "new" for the saved one."""
    mnbcli.save(mnbcli.train(OLD_SAMPLES), MODEL_PATH)
    with subprocess.Popen(TRAIN_ARGUMENTS, env=ENVIRONMENT) as process:
        time.sleep(delay_seconds)
        process.kill()
    versions_by_document_count = {len(OLD_SAMPLES): "old", NEW_DOCUMENT_COUNT: "new"}
    return versions_by_document_count[mnbcli.load(MODEL_PATH).documents]


def main():
    """Run the benchmark, and print its results."""
    rng = random.Random(0)
    with enter_temporary_directory():
        write_training_data(rng)
        start_time = time.perf_counter()
        subprocess.run(TRAIN_ARGUMENTS, env=ENVIRONMENT, check=True)
        training_seconds = time.perf_counter() - start_time

        version_counts = Counter(
            kill_training_after(rng.uniform(0, 1.1 * training_seconds)) for _ in range(KILL_COUNT)
        )
        # An interrupted write leaves its temporary file behind.
        interrupted_write_count = len(list(Path().glob(".mnbcli-*")))
        print(
            f"{KILL_COUNT} kills: the old model remained {version_counts['old']} times and the "
            f"new model {version_counts['new']} times. "
            f"{interrupted_write_count} kills interrupted the file write."
        )


if __name__ == "__main__":
    main()
