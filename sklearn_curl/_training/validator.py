"""Validating the networks of one fit on its held-out rows."""

from .._model.model import Hyperparameters
from .._torch.network import Network
from .building import build_network
from .data import TrainingData
from .keep_input import compare_blends
from .objective import Objective
from .ranking import RankingTasks, ValidationResult
from .sampler import Sampler


class Validator:
    """The leader of the processes does the work, and all get its verdict."""

    def __init__(self, data: TrainingData) -> None:
        self.data = data
        self._tasks: RankingTasks | None = None
        self._untrained: dict[tuple[object, ...], ValidationResult] = {}

    def tasks(self, hyper: Hyperparameters) -> RankingTasks:
        data = self.data
        assert data.split.held is not None
        if self._tasks is None:
            corruption = data.augment(hyper) if data.supervision.noisy else None
            self._tasks = RankingTasks(data.batches, data.split.held, corruption)
        return self._tasks

    def validate(
        self,
        network: Network,
        hyper: Hyperparameters,
        training: tuple[Objective, Sampler] | None = None,
    ) -> ValidationResult:
        tasks, processes = self.tasks(hyper), self.data.runtime.processes
        return processes.from_leader(lambda: tasks.evaluate(network, None, training))

    def untrained(self, hyper: Hyperparameters) -> ValidationResult:
        """Score an encoder at its start. Tuning and the check for harm may ask for the same one."""
        key = hyper.encoder, hyper.start, hyper.n_components
        if key not in self._untrained:
            self._untrained[key] = self.validate(build_network(self.data, hyper), hyper)
        return self._untrained[key]

    def blends(self, network: Network) -> list[dict[str, float]]:
        """Score each blend of the embedding with the input, if held-out rows can."""
        data, held = self.data, self.data.split.held
        if (
            held is None
            or not data.compares_blends
            or not data.split.can_validate
            or not data.preprocessor.has_geometry
        ):
            return []
        graph, digests = data.supervision.graph, data.supervision.digests
        return data.runtime.processes.from_leader(
            lambda: compare_blends(network, data.batches, graph, held, digests)
        )
