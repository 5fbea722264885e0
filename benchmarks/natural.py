"""Few labels on natural groups: six tasks, beside TF-IDF, a frozen model and SetFit.

SetFit takes minutes a fit, so it gets the first draw of labels only, and only with --setfit.
"""

import tempfile
from functools import cache

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline

from benchmarks.common import Results, data_folder, parser, timed, warm_up
from benchmarks.frozen import Remembered
from benchmarks.natural_picture import picture
from benchmarks.natural_tasks import TASKS, load
from benchmarks.peers.setfit_model import fit_setfit
from benchmarks.pipeline import calibration_error
from benchmarks.tasks import MINILM
from sklearn_curl import ContrastiveEmbedder, FewShotClassifier, MeanClassifier, SimilarPairs

KEPT_SHARES = [1, 0.8, 0.5, 0]  # a tie goes to the first


class Methods:
    """Each method, from a task and a draw of its labels to scores on the test rows."""

    def __init__(self, folder, split, cache_folder):
        self.folder, self.split, self.cache = folder, split, str(cache_folder)
        self.task = cache(self.task)

    def task(self, name):
        return load(self.folder, name, self.split)

    def minilm(self, task):
        frozen = Remembered(MINILM)
        for part in (task.train, task.test):
            if not frozen.vectors.keys() >= set(part.text):
                frozen.learn(sorted(set(part.text)), self.cache)
        return frozen

    def measure(self, method, task, n_labels, draw):
        task = self.task(task)
        name, _, on = method.partition(" on ")
        y = task.draw(n_labels, draw)
        return getattr(self, name.replace("-", "_"))(task, y, self.minilm(task) if on else None)

    def input(self, task, y, minilm):
        features = minilm or TfidfVectorizer(sublinear_tf=True).fit(task.train.text)
        pipe = make_pipeline(FrozenEstimator(features), MeanClassifier("cosine"))
        return {"accuracy": task.accuracy(pipe.fit(*task.labelled(y)).predict(task.test.text))}

    def _pipeline(self, task, y, minilm, shares, cv):
        embedder = ContrastiveEmbedder(
            preprocessor=minilm or "auto", memory=self.cache, random_state=0
        )
        pipe = Pipeline([("embed", embedder), ("clf", MeanClassifier("cosine"))])
        pairs = SimilarPairs.from_groups(task.train.text, task.train.group)
        search = GridSearchCV(pipe, {"embed__keep_input": shares}, cv=cv)
        search.fit(*task.labelled(y), embed__pairs=pairs)
        return {"accuracy": task.accuracy(search.predict(task.test.text))}

    def embedder(self, task, y, minilm):
        return self._pipeline(task, y, minilm, ["auto"], cv=2)

    def grid(self, task, y, minilm):
        return self._pipeline(task, y, minilm, KEPT_SHARES, cv=int(y.value_counts().min()))

    def few_shot(self, task, y, minilm):
        classifier = FewShotClassifier(pretrained=minilm, memory=self.cache, random_state=0)
        classifier.fit(task.train.text, y, groups=task.train.group)
        text, labels = task.test.text, task.test.label.to_numpy(object)
        return {
            "accuracy": task.accuracy(classifier.predict(text)),
            "pooled": task.accuracy(classifier.predict(text, groups=task.test.group)),
            "calibration gap": calibration_error(classifier, text, labels),
        }

    def setfit(self, method, task, n_labels, draw):
        task = self.task(task)
        predict = fit_setfit(MINILM, *task.labelled(task.draw(n_labels, draw)), seed=0)
        return {"accuracy": task.accuracy(predict(task.test.text))}

    def costs(self, task):
        """Seconds of a first fit, of a refit with other labels, and of a SetFit fit."""
        task = self.task(task)
        self.minilm(task)  # neither side pays for the download or the imports
        warm_up()
        with tempfile.TemporaryDirectory() as empty:
            fit = FewShotClassifier(pretrained=MINILM, memory=empty, random_state=0).fit
            first, again = (
                timed(fit, task.train.text, task.draw(5, draw), groups=task.train.group)[1]
                for draw in (1, 0)
            )
        setfit = timed(fit_setfit, MINILM, *task.labelled(task.draw(5, 0)), seed=0)[1]
        return {"first fit": first, "refit": again, "SetFit": setfit}


def summary(rows):
    """The accuracy of each method on each task, and its mean."""
    table = rows.pivot_table("accuracy", ["n_labels", "method"], "task", sort=False)
    return table.assign(mean=table.mean(axis=1)).sort_index().round(1).to_string()


def main(argv=None):
    arguments = parser(__doc__)
    names = ["input", "embedder", "grid", "few-shot"]
    everything = [f"{name}{on}" for on in ("", " on MiniLM") for name in names]
    arguments.add_argument("--methods", nargs="*", choices=everything, default=everything)
    arguments.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    arguments.add_argument("--labels", nargs="+", type=int, default=[5, 2])
    arguments.add_argument("--draws", type=int, default=5)
    arguments.add_argument("--split", choices=["valid", "test"], default="test")
    arguments.add_argument("--setfit", action="store_true", help="also run SetFit")
    arguments.add_argument("--costs", choices=TASKS, help="time the fits on this task")
    args = arguments.parse_args(argv)
    methods = Methods(data_folder(args), args.split, args.results / "cache")
    results = Results(args, f"natural-{args.split}")
    for task in args.tasks:
        for n_labels in args.labels:
            key = {"task": task, "n_labels": n_labels}
            for method in args.methods:
                for draw in range(args.draws):
                    results.measure(methods.measure, method=method, **key, draw=draw)
            if args.setfit:
                results.measure(methods.setfit, method="SetFit", **key, draw=0)
    if args.costs:
        print(Results(args, "few-shot-costs").measure(methods.costs, task=args.costs))
    rows = results.frame()
    picture(rows).savefig(results.path.with_suffix(".png"), dpi=130)
    print("The first draw", summary(rows[rows.draw == 0]), sep="\n")
    print("All draws", summary(rows[rows.method != "SetFit"]), sep="\n")
    ours = rows[rows.method.str.startswith("few-shot") & (rows.n_labels == max(args.labels))]
    for measure in ("pooled", "calibration gap") if len(ours) else ():
        table = ours.pivot_table(measure, "method", "task", sort=False)
        print(measure, table.assign(mean=table.mean(axis=1)).round(3).to_string(), sep="\n")


if __name__ == "__main__":
    main()
