"""Building the network, the sampler and the objective of a training run."""

import copy
from functools import partial
from typing import Any

import numpy as np
from torch import nn

from .._data.graph import Groups, SimilarityGraph
from .._data.rows import to_numpy
from .._model.model import Hyperparameters
from .._preprocessing.features import subset
from .._recipes import RECIPES, Recipe
from .._torch.devices import check_fits, private_generator
from .._torch.network import Network, check_ids
from .._utils.rules import is_auto
from .data import TrainingData
from .merging import Centres, Merge, among_neighbours, merge
from .objective import Objective
from .parameters import LOSSES, Parameters
from .sampler import Sampler


def recipe_for(data: TrainingData, hyper: Hyperparameters) -> Recipe:
    return RECIPES.get(hyper.encoder) or data.recipes[0]


def may_merge(data: TrainingData, hyper: Hyperparameters) -> bool:
    """Resolve ``merge_groups``, as far as can be before training."""
    parameters, given = data.parameters, data.supervision
    if not is_auto(parameters.merge_groups):
        return bool(parameters.merge_groups)
    are_classes = given.labels or given.noisy or given.pairs.non_matches is not None
    is_able = given.graph.as_groups() is not None and data.preprocessor.has_geometry
    is_wanted = not (parameters.are_the_papers or are_classes)
    return recipe_for(data, hyper).merges_groups and is_able and is_wanted


def build_network(data: TrainingData, hyper: Hyperparameters) -> Network:
    """An untrained network, on the device."""
    parameters, runtime = data.parameters, data.runtime
    recipe = recipe_for(data, hyper)
    with private_generator(runtime.device, runtime.seed):
        module, arguments = recipe.create(
            hyper, parameters.encoder_params, data.batches, data.split.train
        )
        check_ids(module.to(runtime.device), data.features)
        width = recipe.width(module, hyper, data.batches)
    if parameters.n_components not in ("auto", width):
        raise ValueError(
            f"n_components={parameters.n_components}, but encoder returns {width} columns. "
            "Leave n_components at 'auto'."
        )
    runtime.processes.copy_leader(module.state_dict().values())
    return Network(
        data.preprocessor,
        module,
        arguments,
        parameters.normalize,
        runtime.device,
        recipe.rows_at_once,
        recipe.reads_sparse,
        width,
    )


def _embed(data: TrainingData, network: Network, rows: np.ndarray) -> np.ndarray:
    return to_numpy(network.embed(data.batches, rows, normalize=True))


def mix_parts(
    data: TrainingData, graph: SimilarityGraph, network: Network, epoch: int
) -> SimilarityGraph:
    """Deal the parts of documents among their neighbours, unless the paper's loss was asked for."""
    if not isinstance(graph, Groups) or data.parameters.are_the_papers:
        return graph
    embed, rng = partial(_embed, data, network), np.random.default_rng([data.runtime.seed, epoch])
    return data.runtime.processes.from_leader(lambda: among_neighbours(graph, embed, rng))


def merge_groups(data: TrainingData, graph: SimilarityGraph, network: Network) -> Merge | None:
    """Join the groups that the network takes for one class. "auto" wants the input to agree."""
    groups = graph.as_groups()
    assert groups is not None

    embed = partial(_embed, data, network)

    def read(rows: np.ndarray) -> Any:
        return data.preprocessor.as_matrix(subset(data.features, rows))

    check = read if is_auto(data.parameters.merge_groups) else None
    least = 1 + (data.parameters.n_negatives or 1)
    return data.runtime.processes.from_leader(lambda: merge(groups, embed, check, least))


def build_sampler(data: TrainingData, hyper: Hyperparameters, graph: SimilarityGraph) -> Sampler:
    given = data.parameters
    all_pairs = isinstance(given.loss, str) and given.loss == "all_pairs"
    shape = hyper.batch_size, given.block_size, given.n_negatives
    sampler = Sampler(graph, *shape, all_pairs, data.split.non_matches_for(graph))
    n_rows = sampler.n_rows / len(sampler)
    n_columns = n_rows if all_pairs else sampler.n_blocks / len(sampler)
    remedy = "Lower batch_size or n_negatives."
    check_fits(8 * n_rows * n_columns, data.runtime.device, "The logits of a batch", remedy)
    return sampler


def build_centres(data: TrainingData, merged: Merge | None, sampler: Sampler) -> Centres | None:
    """Merged groups get centres, unless the parameters speak of blocks or of single negatives."""
    given = sampler.block_size, sampler.n_negatives, sampler.non_matches
    wants_blocks = sampler.all_pairs or any(value is not None for value in given)
    if merged is None or wants_blocks or not data.parameters.normalize:
        return None
    return Centres(*merged, len(sampler), data.runtime.device)


def build_objective(parameters: Parameters, hyper: Hyperparameters) -> Objective:
    loss, arguments = parameters.loss, dict(parameters.loss_params)
    if isinstance(loss, nn.Module):
        loss = copy.deepcopy(loss)
    else:
        if loss == "debiased":  # its floor is the least similarity, which needs unit rows
            arguments["temperature"] = hyper.temperature if parameters.normalize else 1e-30
        loss = LOSSES[loss](**arguments)
    return Objective(loss, hyper.temperature, parameters.normalize)
