"""Sentiment accuracy on IMDb, from an embedding of the unlabeled reviews' sentences."""

from .. import tasks
from ..common import Results, data_folder, timed
from .shared import arguments, fitted, show, sized

SETTINGS = {
    "preprocessor": "words",
    "n_components": 512,
    "temperature": 0.15,
    "learning_rate": 3,
    "batch_size": 4000,
    "max_epochs": 2,
    "augment": 0.1,
}


def main(argv=None):
    args = arguments(__doc__, argv)

    def run(settings):
        task = tasks.imdb(data_folder(args))
        embedder, seconds = timed(fitted, task, settings)
        return {"fit seconds": seconds} | tasks.score_sentiment(task, embedder.transform)

    show([Results(args, "imdb").measure(run, settings=sized(SETTINGS, args))], digits=2)


if __name__ == "__main__":
    main()
