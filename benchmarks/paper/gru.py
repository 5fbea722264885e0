"""The paper's GRU beside the linear encoder, on a subset of wiki-articles.

With fewer classes the task is easier, so these figures cannot be set beside Table 1.
"""

from functools import cache

from .. import tasks
from ..common import Results, data_folder, timed
from .shared import arguments, first_classes, fitted, show, sized

# fmt: off
SETTINGS = {
    "linear": {"preprocessor": "words", "n_components": 128, "temperature": 0.125,
               "learning_rate": 2, "batch_size": 200, "max_epochs": 5, "augment": 0.2},
    "gru": {"n_components": 128, "temperature": 0.125,
            "learning_rate": 0.001, "batch_size": 200, "max_epochs": 5, "augment": 0.2},
}
# fmt: on
N_ARTICLES = 100


def main(argv=None):
    args = arguments(__doc__, argv)
    results = Results(args, "gru")
    load = cache(lambda: tasks.wiki_articles(data_folder(args)))

    def run(encoder, articles, settings):
        task = first_classes(load(), articles)
        embedder, seconds = timed(fitted, task, settings, encoder=encoder)
        return {"fit seconds": seconds} | tasks.score_wiki(task, embedder.transform)

    show(
        [
            results.measure(run, encoder=name, articles=N_ARTICLES, settings=sized(settings, args))
            for name, settings in SETTINGS.items()
        ]
    )


if __name__ == "__main__":
    main()
