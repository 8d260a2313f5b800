"""The sample files that the command tests read."""

from tests.helpers import SAMPLE_DATA_DIRECTORY

ARTICLES_PATH = SAMPLE_DATA_DIRECTORY / "articles.csv"  # 20 documents in each of 3 classes
UNSEEN_PATH = SAMPLE_DATA_DIRECTORY / "unseen.csv"  # 3 other documents in each of those classes
