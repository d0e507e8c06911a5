"""An optimizer for models that have both embedding tables and networks, and sparse gradients for the tables."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import torch
from pykeen.nn import Embedding
from torch import Tensor, nn

__all__ = ["AdagradAdam", "constrain_touched_rows", "mark_matrices", "sparse_gradients", "sparse_tables"]


class AdagradAdam(torch.optim.Optimizer):
    """Adagrad on the touched rows of a sparse gradient, and AdamW on a dense one.

    The two kinds need rates a hundredfold apart. Parameter groups cannot give that, since PyKEEN merges them when
    training starts.

    :param lr: the rate for sparse gradients
    :param matrix_lr: that for a table of matrices, such as TransR's projections, under our loop and our Lightning
        module; by default ``lr``. A first step moves every number by the whole rate, which scrambles a matrix.
    :param dense_lr: the rate for dense gradients. A scheduler scales the rates along with ``lr``.
    :param weight_decay: AdamW's decay
    """

    hpo_default: ClassVar[Mapping[str, Any]] = {
        "lr": {"type": float, "low": 0.01, "high": 0.5, "log": True},
        "dense_lr": {"type": float, "low": 1e-4, "high": 1e-2, "log": True},
    }
    #: The tables of matrices. PyKEEN flattens them to rows, so a weight does not show it: see :func:`mark_matrices`.
    matrices: Sequence[Tensor] = ()

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 0.1,
        dense_lr: float = 1e-3,
        weight_decay: float = 0.0,
        matrix_lr: float | None = None,
    ) -> None:
        super().__init__(params, {"lr": lr, "dense_lr": dense_lr, "weight_decay": weight_decay, "matrix_lr": matrix_lr})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None if closure is None else closure()
        with torch.no_grad():
            for group in self.param_groups:
                decay = group["lr"] / group["initial_lr"] if group.get("initial_lr") else 1
                matrix_lr = group["lr"] if group["matrix_lr"] is None else group["matrix_lr"] * decay
                for weight in group["params"]:
                    if weight.grad is not None and weight.grad.is_sparse:
                        holds_matrices = any(weight is table for table in self.matrices)
                        self._adagrad(weight, matrix_lr if holds_matrices else group["lr"])
                    elif weight.grad is not None:
                        self._adamw(weight, weight.grad, group["dense_lr"] * decay, group["weight_decay"])
        return loss

    def _adagrad(self, weight: Tensor, lr: float) -> None:
        state = self.state[weight]
        if not state:
            state["sum"] = torch.zeros_like(weight)
        assert weight.grad is not None
        rows, positions = weight.grad._indices()[0].unique(return_inverse=True)
        gradient = weight.new_zeros(len(rows), weight.shape[1]).index_add_(0, positions, weight.grad._values())
        sums = state["sum"].index_select(0, rows).addcmul_(gradient, gradient)
        state["sum"].index_put_((rows,), sums)
        weight.index_add_(0, rows, gradient.mul_(sums.add_(1e-20).rsqrt_()), alpha=-lr)

    def _adamw(self, weight: Tensor, gradient: Tensor, lr: float, weight_decay: float) -> None:
        state = self.state[weight]
        if not state:
            state.update(step=torch.zeros(()), mean=torch.zeros_like(weight), square=torch.zeros_like(weight))
        step = float(state["step"].add_(1))
        state["mean"].lerp_(gradient, 0.1)
        state["square"].mul_(0.99).addcmul_(gradient, gradient, value=0.01)
        spread = state["square"].div(1 - 0.99**step).sqrt_().add_(1e-8)
        weight.mul_(1 - lr * weight_decay).addcdiv_(state["mean"], spread, value=-lr / (1 - 0.9**step))


def mark_matrices(model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
    """Tell an :class:`AdagradAdam` which of a model's tables hold matrices."""
    if isinstance(optimizer, AdagradAdam):
        tables = [module for module in model.modules() if isinstance(module, Embedding) and len(module.shape) > 1]
        optimizer.matrices = [table._embeddings.weight for table in tables]


def sparse_tables(model: nn.Module, optimizer: torch.optim.Optimizer) -> list[nn.Embedding]:
    """List the model's embedding tables, if the optimizer takes sparse gradients."""
    takes_sparse = isinstance(optimizer, AdagradAdam | torch.optim.SparseAdam) or (
        isinstance(optimizer, torch.optim.Adagrad | torch.optim.SGD)
        and not (optimizer.defaults["weight_decay"] or optimizer.defaults.get("momentum"))
    )
    return [table for table in model.modules() if takes_sparse and type(table) is nn.Embedding]


@contextlib.contextmanager
def sparse_gradients(model: nn.Module, optimizer: torch.optim.Optimizer) -> Iterator[None]:
    """Let the :func:`sparse_tables` give sparse gradients for a while."""
    tables = [table for table in sparse_tables(model, optimizer) if not table.sparse]
    for table in tables:
        table.sparse = True
    mark_matrices(model, optimizer)
    try:
        yield
    finally:
        for table in tables:
            table.sparse = False


def constrain_touched_rows(model: nn.Module) -> None:
    """Do what PyKEEN's ``post_parameter_update`` does, but after a sparse step constrain only the rows it moved."""
    for module in model.modules():
        if module is model or not hasattr(module, "post_parameter_update"):
            continue
        if isinstance(module, Embedding) and module.constrainer is not None:
            weight = module._embeddings.weight
            if weight.grad is not None and weight.grad.is_sparse:
                with torch.no_grad():
                    rows = weight.grad._indices()[0].unique()
                    vectors = module.constrainer(module._plain_forward(rows))
                    weight.index_copy_(
                        0, rows, (torch.view_as_real(vectors) if module.is_complex else vectors).flatten(1)
                    )
                continue
        module.post_parameter_update()  # type: ignore[operator]
