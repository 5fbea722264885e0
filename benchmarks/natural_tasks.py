"""The six tasks on natural groups: their rows, and the draws of a few labels."""

import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.tasks import generated_text

# The data set, the column of labels, and whether only a dialogue's first turn is classified
TASKS = {
    "sgd intent": ("sgd", "intent", False),
    "sgd intent, opening": ("sgd", "intent", True),
    "sgd domain": ("sgd", "domain", False),
    "multidogo intent": ("multidogo", "intent", False),
    "medquad kind": ("medquad", "kind", False),
    "medquad source": ("medquad", "source", False),
}
LEAST_GROUPS = 5  # a class in fewer training groups is left out


@dataclass
class NaturalTask:
    """Frames with the columns text, group and label. A training row may have no label."""

    train: pd.DataFrame
    test: pd.DataFrame

    def draw(self, n_labels, seed):
        """The training labels, all missing but ``n_labels`` a class, each of another group."""
        known = self.train.dropna(subset="label").sample(frac=1, random_state=seed)
        chosen = known.drop_duplicates(["label", "group"]).groupby("label").head(n_labels)
        return self.train.label.where(self.train.index.isin(chosen.index))

    def labelled(self, y):
        """The texts that a draw gave a label, and those labels."""
        return self.train.text[y.notna()], y.dropna()

    def accuracy(self, predictions):
        return 100 * float(np.mean(predictions == self.test.label.to_numpy(object)))


def read_rows(folder, name):
    """All rows of a data set. With no folder, a generated stand-in that measures nothing."""
    if folder is None:
        texts, y = generated_text(4, 120)
        group = np.arange(len(y)) // 4
        split = np.array(["train", "train", "train", "valid", "test"])[group % 5]
        labels = dict.fromkeys(["intent", "domain", "kind", "source"], y.astype(str))
        opening = np.arange(len(y)) % 4 == 0
        columns = {"text": texts, "group": group, "split": split, "opening": opening}
        return pd.DataFrame({**columns, **labels, "question": texts})
    path = folder / name / "rows.csv"
    if not path.exists():
        sys.exit(f"{path} is missing. python -m benchmarks.build_natural {folder} writes it.")
    return pd.read_csv(path, keep_default_na=False, na_values=[""])


def load(folder, task, split="test"):
    name, column, opening = TASKS[task]
    rows = read_rows(folder, name)
    rows["label"] = rows[column].where(rows.opening == 1) if opening else rows[column]
    n_groups = rows[rows.split == "train"].groupby("label").group.nunique()
    rows["label"] = rows.label.where(rows.label.map(n_groups) >= LEAST_GROUPS)
    train, test = (rows.loc[rows.split == s, ["text", "group", "label"]] for s in ("train", split))
    return NaturalTask(train, test.dropna(subset="label"))
