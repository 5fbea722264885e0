"""One optimiser for dense and sparse gradients."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

_PRIOR_STEPS = 2
_SPARSE_GAIN = 100  # of row steps over Adam's, where one learning rate serves both


class HybridOptimizer(torch.optim.Optimizer):
    """AdamW for dense gradients; for sparse ones, Adagrad with one accumulator a row.

    A sparse step reads and writes the touched rows only, and moves each by at most ``lr``. The
    accumulators start as after a few typical steps: from zero, a word seen once would take a
    full step, and memorise its text.

    ``pace`` multiplies the learning rate, for a schedule that leaves ``lr`` to the user.
    """

    pace = 1.0

    def __init__(self, params: Iterable[Tensor], lr: float, weight_decay: float = 0.0) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay, "betas": (0.9, 0.99)})

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            lr = group["lr"] * self.pace
            updated = [p for p in group["params"] if p.grad is not None]
            dense = [p for p in updated if not p.grad.is_sparse]
            for parameter in updated:
                if parameter.grad.is_sparse:
                    self._step_rows(parameter, lr * _SPARSE_GAIN if dense else lr)
            if dense:
                self._step_dense(dense, lr, group)
        return loss

    def _step_rows(self, parameter: Any, lr: float) -> None:
        rows, values = touched_rows(parameter.grad)
        state = self.state[parameter]
        squares = torch.linalg.vector_norm(values, dim=1).square()
        if not state:
            typical = squares.sum() / max(1, len(squares))
            state["squares"] = (_PRIOR_STEPS * typical).repeat(len(parameter))
        squares += state["squares"][rows]
        state["squares"][rows] = squares
        parameter.index_add_(0, rows, values.mul_((-lr / (squares.sqrt() + 1e-30))[:, None]))

    def _step_dense(self, parameters: list[Any], lr: float, group: dict[str, Any]) -> None:
        for p in parameters:
            if not self.state[p]:
                zeros = {name: torch.zeros_like(p) for name in ("mean", "square")}
                self.state[p].update(zeros, step=torch.zeros(()))
        states = [self.state[p] for p in parameters]
        adamw(
            parameters,
            [p.grad for p in parameters],
            [state["mean"] for state in states],
            [state["square"] for state in states],
            [],
            [state["step"] for state in states],
            amsgrad=False,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            lr=lr,
            weight_decay=group["weight_decay"],
            eps=1e-8,
            maximize=False,
        )


def touched_rows(gradient: Tensor) -> tuple[Tensor, Tensor]:
    """Return the distinct rows of a sparse gradient, and their values."""
    gradient = gradient.coalesce()
    return gradient.indices()[0], gradient.values()
