"""Figure (a): the supervised loss follows the unsupervised test loss, on wiki-articles.

It also certifies the trained embedder, without labels, on blocks of the held-out lines 141-200.
"""

import numpy as np
from matplotlib.figure import Figure

from sklearn_curl import SimilarPairs, theory
from sklearn_curl.plotting import BoundCurveDisplay, BoundRecorder

from .. import tasks
from ..common import Results, data_folder, timed
from .shared import arguments, fitted, show, sized

SETTINGS = {
    "preprocessor": "words",
    "n_components": 128,
    "temperature": 0.07,
    "learning_rate": 0.2,  # low, so that the losses fall over several epochs
    "batch_size": 2000,
    "max_epochs": 6,
    "augment": 0.2,
}
# The curves use all held-out rows of every fourth article. Fewer rows of more articles would
# flatter them, since each row counts towards its own class's mean.
ARTICLE_STEP = 4
CURVES = ("epoch", "unsupervised_loss", "bound", "mean_classifier_loss")


def experiment(folder, settings, article_step):
    task, valid = (tasks.wiki_articles(folder, split=split) for split in ("test", "validation"))
    X, y = np.concatenate([valid.X_test, task.X_test]), np.concatenate([valid.y_test, task.y_test])
    watched = np.isin(y, np.unique(y)[::article_step])
    embedder = fitted(task, settings, callbacks=[BoundRecorder(X[watched], y[watched])])

    blocks = SimilarPairs.from_groups(X, np.arange(len(X)) // 10)
    certificate, certify_seconds = timed(theory.certify, embedder, blocks, random_state=0)
    Z, temperature = embedder.transform(X), embedder.temperature_
    report, report_seconds = timed(
        theory.loss_report, Z, y, temperature=temperature, random_state=0
    )
    return {
        "history": [{key: epoch[key] for key in CURVES} for epoch in embedder.history_],
        "held-out rows": len(X),
        "held-out blocks": certificate.n_groups,
        "certified AVG-2": 100 * certificate.accuracy_lower_bound,
        **tasks.mean_scores(embedder.transform(task.X_train), task.y_train, Z, y, ["AVG-2"]),
        **{key: getattr(report, key) for key in CURVES[1:]},
        "certify seconds": certify_seconds,
        "loss_report seconds": report_seconds,
    }


def main(argv=None):
    args = arguments(__doc__, argv)
    results = Results(args, "figure_a")
    row = results.measure(
        lambda **key: experiment(data_folder(args), **key),
        settings=sized(SETTINGS, args),
        article_step=ARTICLE_STEP,
    )
    history, figure = row.pop("history"), Figure(figsize=(5.5, 3.8), layout="constrained")
    BoundCurveDisplay(history=history).plot(figure.subplots())
    figure.savefig(results.path.with_suffix(".png"), dpi=130)
    show(history, digits=3)
    show([row], digits=3)


if __name__ == "__main__":
    main()
