"""scikit-learn's NCA, with the group ids as its classes. Lengths count iterations."""

import warnings

from sklearn.neighbors import NeighborhoodComponentsAnalysis


def train(task, settings, lengths, watch):
    def record(length, components):
        watch.record(length, lambda X: X @ components.reshape(-1, X.shape[1]).T)

    def after_iteration(components, n_done):
        if n_done in lengths:
            record(n_done, components)

    nca = NeighborhoodComponentsAnalysis(
        **settings, max_iter=max(lengths), callback=after_iteration, random_state=0
    )
    with warnings.catch_warnings():  # pairs make as many classes as half the rows
        warnings.filterwarnings("ignore", "The number of unique classes")
        nca.fit(task.X, task.groups)
    for length in lengths[len(watch.points) :]:  # it has converged early
        record(length, nca.components_)
