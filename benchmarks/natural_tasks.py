"""The eight tasks on natural groups: their rows, and the draws of labels."""

import re
import sys
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from benchmarks.dressing import dress
from benchmarks.tasks import generated_text

# The data set, the column of labels, and whether only a dialogue's first turn is classified
TASKS = {
    "sgd intent": ("sgd", "intent", False),
    "sgd opening": ("sgd", "intent", True),
    "sgd domain": ("sgd", "domain", False),
    "multidogo": ("multidogo", "intent", False),
    "medquad kind": ("medquad", "kind", False),
    "medquad source": ("medquad", "source", False),
    "star": ("star", "task", False),
    "csabstruct": ("csabstruct", "role", False),
}
# The same rows as they come out of a mailbox
DRESSED = {f"{name}, dressed": name for name in ("sgd intent", "sgd domain", "star")}
LEAST_GROUPS = 5  # a class in fewer training groups is left out


@dataclass
class NaturalTask:
    """Frames with the columns text, group and label. A row of either may have no label."""

    train: pd.DataFrame
    test: pd.DataFrame
    is_dressed: bool = False

    def draw(self, labels, seed):
        """The training labels, all missing but some.

        ``labels`` is "all", a number of rows at random such as "200", or "5 a class". In that
        case each label of a class is from another group.
        """
        known = self.train.dropna(subset="label").sample(frac=1, random_state=seed)
        if labels.endswith(" a class"):
            n_each = int(labels.split()[0])
            known = known.drop_duplicates(["label", "group"]).groupby("label").head(n_each)
        elif labels != "all":
            known = known.head(int(labels))
        return self.only(known.index)

    def only(self, index):
        """The training labels of these rows, and missing ones for all others."""
        return self.train.label.where(self.train.index.isin(index))

    def labelled(self, y):
        """The texts that a draw gave a label, and those labels."""
        return self.train.text[y.notna()], y.dropna()

    @property
    def is_scored(self):
        """Which test rows have a label. The others are only context."""
        return self.test.label.notna().to_numpy()

    @property
    def truth(self):
        return self.test.label.to_numpy(object)[self.is_scored]

    def accuracy(self, predictions):
        """Per cent, from a prediction for each test row."""
        return 100 * float(np.mean(np.asarray(predictions)[self.is_scored] == self.truth))

    @property
    def descriptions(self):
        """Each class's own name, in lower case, split at capitals and punctuation."""
        names = sorted(self.train.label.dropna().unique())
        spaced = (re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name) for name in names)
        return {name: words.lower() for name, words in zip(names, spaced, strict=True)}


def read_rows(folder, name):
    """All rows of a data set. With no folder, a generated stand-in that measures nothing."""
    if folder is None:
        texts, y = generated_text(4, 120)
        group = np.arange(len(y)) // 4
        split = np.array(["train", "train", "train", "valid", "test"])[group % 5]
        labels = dict.fromkeys([column for _, column, _ in TASKS.values()], y.astype(str))
        opening = np.arange(len(y)) % 4 == 0
        columns = {"text": texts, "group": group, "split": split, "opening": opening}
        acts = [f"{label}|{'even' if label % 2 == 0 else 'odd'}" for label in y]
        return pd.DataFrame({**columns, **labels, "question": texts, "acts": acts})
    path = folder / name / "rows.csv"
    if not path.exists():
        sys.exit(f"{path} is missing. python -m benchmarks.build_natural {folder} writes it.")
    return pd.read_csv(path, keep_default_na=False, na_values=[""])


def _split(rows, split):
    train, test = (rows.loc[rows.split == s, ["text", "group", "label"]] for s in ("train", split))
    return NaturalTask(train, test)


def load(folder, task, split="test"):
    name, column, opening = TASKS[DRESSED.get(task, task)]
    rows = read_rows(folder, name)
    if task in DRESSED:
        rows["text"] = dress(rows.text, rows.group)
    rows["label"] = rows[column].where(rows.opening == 1) if opening else rows[column]
    n_groups = rows[rows.split == "train"].groupby("label").group.nunique()
    rows["label"] = rows.label.where(rows.label.map(n_groups) >= LEAST_GROUPS)
    return replace(_split(rows, split), is_dressed=task in DRESSED)


def load_acts(folder, split="test"):
    """The task with several labels a row: each label is a list of a turn's dialogue acts."""
    rows = read_rows(folder, "sgd")
    return _split(rows.assign(label=rows.acts.str.split("|")), split)
