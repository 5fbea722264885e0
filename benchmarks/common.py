"""What all benchmarks share: arguments, timing, and results that are saved as they come."""

import argparse
import json
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from sklearn_curl import ContrastiveEmbedder, __version__


def parser(description, *, data=True):
    """Arguments for the data folder, the results folder and the quick mode."""
    arguments = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    if data:
        arguments.add_argument("data", nargs="?", type=Path, help="the folder with the data sets")
    arguments.add_argument("--results", type=Path, default=Path("results"), help="where to save")
    arguments.add_argument("--commit", help="go on with the results of this commit")
    arguments.add_argument("--quick", action="store_true", help="run on a little generated data")
    return arguments


def data_folder(args):
    """The folder to read, or None for generated data."""
    if args.quick:
        return None
    if args.data is None:
        sys.exit(
            "Give the data folder, or --quick. docs/benchmarks.rst says where the data is from."
        )
    return args.data


def current_commit():
    """The checkout's commit, marked if there are changes. Outside a checkout, the version."""
    command = ["git", "describe", "--always", "--dirty"]
    found = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    return found.stdout.strip() or __version__


class Results:
    """A file with a line of JSON for each measurement, which is not repeated for one commit."""

    def __init__(self, args, name):
        args.results.mkdir(parents=True, exist_ok=True)
        self.path = args.results / f"{name}{'-quick' if args.quick else ''}.jsonl"
        text = self.path.read_text() if self.path.exists() else ""
        whole_lines = text[: text.rfind("\n") + 1]  # a kill may have cut the last one
        self.path.write_text(whole_lines)
        self.commit = args.commit or current_commit()
        rows = map(json.loads, whole_lines.splitlines())
        self.rows = [row for row in rows if row.pop("commit", None) == self.commit]

    def measure(self, function, **key):
        """Return the saved row with this key, or else save and return ``function(**key)``."""
        saved_key = json.loads(json.dumps(key))
        for row in self.rows:
            if saved_key.items() <= row.items():
                return row
        row = {**saved_key, **function(**key)}
        with self.path.open("a") as file:
            file.write(json.dumps({**row, "commit": self.commit}) + "\n")
        print(json.dumps(row), flush=True)
        self.rows.append(row)
        return row

    def frame(self):
        return pd.DataFrame(self.rows)


def calibration_gap(confidence, is_right, n_bins=15):
    """The gap between confidence and accuracy, averaged over equally wide bins of confidence."""
    gaps = np.bincount((confidence * n_bins).astype(int), weights=confidence - is_right)
    return float(np.abs(gaps).sum() / len(confidence))


def timed(function, *args, **kwargs):
    """Return the function's result, and the seconds that it took."""
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return result, time.perf_counter() - start


def warm_up():
    """Pay for the imports that torch puts off until an optimiser's first step."""
    ContrastiveEmbedder(similarity="noise", max_epochs=1).fit(np.eye(8))


def peak_gigabytes():
    """The most memory that this process has held."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
