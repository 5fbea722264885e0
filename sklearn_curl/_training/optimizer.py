"""One optimiser for dense gradients, sparse ones and the kernels of convolutions."""

from collections.abc import Callable, Iterable
from functools import partial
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

    With ``muon``, convolution kernels take the steps of `torch.optim.Muon`, scaled to the size of
    AdamW's. That class takes no kernels, and computes in bfloat16, which most CPUs emulate.

    ``pace`` multiplies the learning rate, for a schedule that leaves ``lr`` to the user.
    """

    pace = 1.0

    def __init__(
        self, params: Iterable[Tensor], lr: float, weight_decay: float = 0.0, muon: bool = False
    ) -> None:
        defaults = {"lr": lr, "weight_decay": weight_decay, "betas": (0.9, 0.99), "muon": muon}
        super().__init__(params, defaults)

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            lr = group["lr"] * self.pace
            updated = [p for p in group["params"] if p.grad is not None]
            rows_lr = lr if all(p.grad.is_sparse for p in updated) else lr * _SPARSE_GAIN
            others = []
            for parameter in updated:
                if parameter.grad.is_sparse:
                    self._step_rows(parameter, rows_lr, *_rows_to_step(parameter))
                elif group["muon"] and parameter.ndim > 2:
                    self._step_kernel(parameter, lr, group)
                else:
                    others.append(parameter)
            if others:
                self._step_dense(others, lr, group)
        return loss

    def _step_kernel(self, kernel: Any, lr: float, group: dict[str, Any]) -> None:
        state, momentum = self.state[kernel], group["betas"][0]
        if not state:
            state["mean"] = torch.zeros_like(kernel)
        state["mean"].lerp_(kernel.grad, 1 - momentum)
        direction = _orthogonalized(kernel.grad.lerp(state["mean"], momentum).flatten(1))
        kernel.mul_(1 - lr * group["weight_decay"])
        kernel.sub_(direction.reshape(kernel.shape), alpha=0.2 * lr * max(direction.shape) ** 0.5)

    def early_step(self) -> Callable[[Tensor, Tensor], None] | None:
        """Give a step for some rows of a lone table, which need not wait for the whole gradient.

        There is none before the first step, which measures the typical row.
        """
        (group,) = self.param_groups
        table, *others = group["params"]
        if others or not self.state.get(table):
            return None
        return partial(self._step_rows, table, group["lr"] * self.pace)

    def _step_rows(self, parameter: Any, lr: float, rows: Tensor, values: Tensor) -> None:
        state = self.state[parameter]
        squares = torch.linalg.vector_norm(values, dim=1).square()
        if not state:
            typical = squares.sum() / (squares > 0).sum().clamp(min=1)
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
            fused=all(map(_can_fuse, parameters)) or None,
            amsgrad=False,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            lr=lr,
            weight_decay=group["weight_decay"],
            eps=1e-8,
            maximize=False,
        )


def _rows_to_step(parameter: Any) -> tuple[Tensor, Tensor]:
    gradient = parameter.grad
    if gradient.is_cpu or gradient.is_coalesced():
        return touched_rows(gradient)
    # To find the distinct rows, the host would have to wait for the device.
    values = torch.zeros_like(parameter).index_add_(0, gradient._indices()[0], gradient._values())
    return torch.arange(len(parameter), device=parameter.device), values


def _can_fuse(parameter: Any) -> bool:
    """The CPU's fused step walks memory in order. On a GPU, the default is already batched."""
    is_plain = parameter.is_cpu and parameter.is_floating_point()
    return is_plain and parameter.is_contiguous() and parameter.grad.is_contiguous()


def _orthogonalized(matrix: Tensor) -> Tensor:
    """Bring the singular values near 1, by Muon's five Newton-Schulz steps (Jordan et al. 2024)."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalized(matrix.T).T
    matrix = matrix / torch.linalg.vector_norm(matrix).clamp(min=1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix


def touched_rows(gradient: Tensor) -> tuple[Tensor, Tensor]:
    """Return the distinct rows of a sparse gradient, and their values."""
    gradient = gradient.coalesce()
    return gradient.indices()[0], gradient.values()
