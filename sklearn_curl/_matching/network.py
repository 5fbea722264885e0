"""The prior's networks: their weights, and their forward pass in numpy.

``python -m benchmarks.prior.train`` trains them, on generated tables with any share of duplicates.
"""

from pathlib import Path

import numpy as np

Network = dict[str, np.ndarray]  # the weights of several members, stacked

SURE = 12.0  # the largest log odds
SHIPPED = Path(__file__).with_name("prior.npz")


def load_networks() -> list[Network]:
    """Give one for each round."""
    networks: dict[str, Network] = {}
    with np.load(SHIPPED) as arrays:
        for key, array in arrays.items():
            number, name = key.split("/")
            networks.setdefault(number, {})[name] = array
    return list(networks.values())


def forward(network: Network, *inputs: np.ndarray) -> np.ndarray:
    """Average the members' log odds. On tables unlike those that it saw, one alone is erratic."""
    members = zip(*network.values(), strict=True)
    log_odds = [_forward(dict(zip(network, own, strict=True)), *inputs) for own in members]
    return np.clip(log_odds, -SURE, SURE).mean(axis=0)


def _forward(
    weights: Network,
    columns: np.ndarray,
    is_filled: np.ndarray,
    ends: np.ndarray,
    whole: np.ndarray,
) -> np.ndarray:
    """The same layers read every column, and both ends, so their number and order do not matter."""

    def layer(name: str, inputs: np.ndarray) -> np.ndarray:
        weight, bias = (weights[f"{name}.{own}"].astype(np.float32) for own in ("weight", "bias"))
        outputs = inputs.reshape(-1, inputs.shape[-1]) @ weight.T
        outputs += bias
        return outputs.reshape(*inputs.shape[:-1], len(bias))

    def two_layers(name: str, inputs: np.ndarray) -> np.ndarray:
        for own in (f"{name}.0", f"{name}.2"):
            inputs = layer(own, inputs)
            np.maximum(inputs, 0, out=inputs)
        return inputs

    columns, ends = two_layers("column", columns) * is_filled, two_layers("end", ends)
    pooled = [
        columns.sum(axis=0),
        columns.max(axis=0, initial=0),
        ends.sum(axis=0),
        ends.max(axis=0),
    ]
    return layer("out", two_layers("pair", np.hstack([*pooled, whole])))[:, 0]
