"""Build the data sets with natural groups from their public repositories, which it clones with git.

It draws its own sample of groups, so figures will differ a little from those in the docs.
"""

import argparse
import json
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd

SMALL_TALK = {
    *("openinggreeting", "closinggreeting", "thankyou"),
    *("confirmation", "rejection", "contentonly", "outofdomain"),
}


def sgd(source):
    """The user's turns in the single-service dialogues."""
    for path in sorted(source.glob("train/dialogues_*.json"))[:43]:
        for dialogue in json.loads(path.read_text(encoding="utf-8")):
            for turn in dialogue["turns"] if len(dialogue["services"]) == 1 else ():
                if turn["speaker"] == "USER":
                    frame = turn["frames"][0]
                    intent = frame["state"]["active_intent"]
                    yield {
                        "text": turn["utterance"],
                        "group": dialogue["dialogue_id"],
                        "intent": None if intent == "NONE" else intent,
                        "domain": frame["service"].split("_")[0],
                        "acts": "|".join(sorted({action["act"] for action in frame["actions"]})),
                    }


def multidogo(source):
    """The customer's turns. One has a label if it has exactly one intent beside small talk."""
    folder = source / "data/paper_splits/splits_annotated_at_turn_level"
    for domain in ("airline", "finance", "insurance", "media", "software"):
        for turn in pd.read_csv(
            folder / domain / "train.tsv", sep="\t", na_filter=False
        ).itertuples():
            intents = set(turn.intent.split("<div>")) - SMALL_TALK
            yield {
                "text": " ".join(str(turn.utterance).split()),
                "group": f"{domain}/{turn.conversationId}",
                "intent": f"{domain}/{intents.pop()}" if len(intents) == 1 else None,
            }


def medquad(source):
    """The first 30 words of each answer on a page, with its question."""
    for path in sorted(source.glob("[1-9]_*/*.xml")):
        for pair in ElementTree.parse(path).iter("QAPair"):
            question, words = pair.find("Question"), pair.findtext("Answer", "").split()
            if words:
                yield {
                    "text": " ".join(words[:30]),
                    "group": str(path),
                    "kind": question.get("qtype"),
                    "source": path.parent.name.split("_")[1],
                    "question": question.text,
                }


def star(source):
    """The user's turns in the single-task dialogues."""
    for path in sorted(source.glob("dialogues/*.json")):
        dialogue = json.loads(path.read_text(encoding="utf-8"))
        scenario = dialogue["Scenario"]
        for event in () if scenario["MultiTask"] else dialogue["Events"]:
            if (event["Agent"], event["Action"]) == ("User", "utter"):
                task = scenario["WizardCapabilities"][0]["Task"]
                yield {"text": event["Text"], "group": dialogue["DialogueID"], "task": task}


def csabstruct(source):
    """The sentences of each abstract, with their roles."""
    with (source / "data/CSAbstruct/train.jsonl").open(encoding="utf-8") as lines:
        for number, abstract in enumerate(map(json.loads, lines)):
            for text, role in zip(abstract["sentences"], abstract["labels"], strict=True):
                yield {"text": text, "group": number, "role": role}


# The reader, the repository on GitHub, and the groups to train on, to validate and to test
SETS = {
    "sgd": (sgd, "google-research-datasets/dstc8-schema-guided-dialogue", (900, 300, 400)),
    "multidogo": (
        multidogo,
        "awslabs/multi-domain-goal-oriented-dialogues-dataset",
        (1300, 500, 700),
    ),
    "medquad": (medquad, "abachaa/MedQuAD", (700, 200, 300)),
    "star": (star, "RasaHQ/STAR", (620, 178, 230)),
    "csabstruct": (csabstruct, "allenai/sequential_sentence_classification", (520, 200, 180)),
}


def sample_groups(rows, sizes):
    """Draw whole groups of two or more rows into the three splits, and number them."""
    rows = rows[rows.groupby("group").text.transform("size") > 1]
    drawn = np.random.default_rng(0).permutation(np.array(rows.group.unique()))[: sum(sizes)]
    rows = rows.assign(group=rows.group.map({name: i for i, name in enumerate(drawn)}))
    rows = rows.dropna(subset="group").astype({"group": int}).sort_values("group", kind="stable")
    split = np.repeat(["train", "valid", "test"], sizes)[rows.group]
    return rows.assign(split=split, opening=(~rows.group.duplicated()).astype(int))


def main(argv=None):
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("data", type=Path, help="the folder to write to")
    folder = arguments.parse_args(argv).data
    for name, (read, repository, sizes) in SETS.items():
        source, path = folder / "sources" / name, folder / name / "rows.csv"
        if path.exists():
            continue
        if not source.exists():
            url = f"https://github.com/{repository}"
            subprocess.run(["git", "clone", "--depth=1", url, source], check=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        sample_groups(pd.DataFrame(read(source)), sizes).to_csv(path, index=False)
        print("wrote", path)


if __name__ == "__main__":
    main()
