"""The Equalized Focal Loss (Li et al., 2022). It needs only PyTorch, and fits any one-stage detector."""

from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional

BACKGROUND = 0
IGNORED = -1


class EqualizedFocalLoss(nn.Module):
    """Focal loss whose focus and weight rise for the classes whose negatives drown their positives.

    With `scale_factor=0` it is plain focal loss. The gradient statistics are buffers, so `state_dict` has
    them. They grow in each call that is in training mode and needs gradients; keep them in float32.

    With `auto_update=False`, call `update` after each optimiser step. That is for accumulating gradients.
    """

    pos_grad: Tensor
    neg_grad: Tensor
    pos_neg: Tensor

    def __init__(
        self,
        classes: int,
        *,
        alpha: float = 0.25,
        gamma: float = 2,
        scale_factor: float = 8,
        auto_update: bool = True,
    ) -> None:
        super().__init__()
        self.alpha, self.gamma, self.scale_factor, self.auto_update = alpha, gamma, scale_factor, auto_update
        self.pos_grad = nn.Buffer(torch.zeros(classes))
        self.neg_grad = nn.Buffer(torch.zeros(classes))
        self.pos_neg = nn.Buffer(torch.ones(classes))

    @property
    def gammas(self) -> Tensor:
        """Each class's focusing exponent in the next call."""
        return self.gamma + self.scale_factor * (1 - self.pos_neg)

    def forward(self, logits: Tensor, targets: Tensor, normalizer: Tensor | float | None = None) -> Tensor:
        """Logits are (..., classes). Targets are (...): 0 for background, j + 1 for class j, -1 to ignore.

        The sum is divided by `normalizer`, by default the number of positives. With several processes, all
        must make each call in training, since they share that number and the statistics.
        """
        if logits.shape != (*targets.shape, len(self.pos_neg)):
            raise ValueError(
                f"Logits of shape {tuple(logits.shape)} do not fit targets of shape {tuple(targets.shape)} "
                f"and {len(self.pos_neg)} classes."
            )
        learning = self.training and logits.requires_grad and torch.is_grad_enabled()
        if normalizer is None:
            positives = (targets > BACKGROUND).sum().float()
            normalizer = shared_normalizer(positives) if learning else positives.clamp(min=1)
        with torch.no_grad():
            loss, gradient, pushes = self._evaluate(logits.flatten(0, -2).float(), targets.flatten().long())
            if learning:
                self._collect(pushes / normalizer)
        return _WithGradient.apply(logits, loss, gradient) / normalizer

    def update(self) -> None:
        self.pos_neg.copy_((self.pos_grad / (self.neg_grad + 1e-10)).clamp(0, 1))

    def _evaluate(self, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The summed loss, its gradient, and (2, classes) sums of that gradient's size on and off target.

        The gradient is worked out here, and not caught by a hook, so no loss scale ever reaches it.
        """
        gammas, column = self.gammas, (targets - 1).clamp(min=0)[:, None]
        weights = gammas / self.gamma if self.scale_factor else torch.ones_like(gammas)
        positive, ignored = (targets > BACKGROUND)[:, None], (targets == IGNORED)[:, None]

        on_loss, on_slope = _focal(-logits.gather(1, column), gammas[column], self.alpha * weights[column])
        on_loss, on_slope = on_loss.where(positive, 0), on_slope.where(positive, 0)
        loss, slope = _focal(logits, gammas, (1 - self.alpha) * weights)
        for values in (loss, slope):
            values.scatter_(1, column, values.gather(1, column).masked_fill_(positive, 0))
            values.masked_fill_(ignored, 0)

        on_target = torch.zeros_like(gammas).index_add_(0, column[:, 0], on_slope[:, 0])
        pushes = torch.stack([on_target, slope.sum(dim=0)])
        return loss.sum() + on_loss.sum(), slope.scatter_add_(1, column, -on_slope), pushes

    def _collect(self, pushes: Tensor) -> None:
        # Gradients are averaged over the processes, so this is what the shared weights feel.
        pushes = _summed(pushes) / _processes()
        # A step that overflows in half precision is skipped, and must leave no trace.
        pushes = pushes.where(pushes.isfinite().all(), 0)
        self.pos_grad += pushes[0]
        self.neg_grad += pushes[1]
        if self.auto_update:
            self.update()


def shared_normalizer(count: Tensor) -> Tensor:
    """Divided by this, the processes' sums have as their mean what one process would get from all data."""
    return _summed(count).clamp(min=1) / _processes()


def _focal(wrongness: Tensor, gamma: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """The focal term, and its derivative by the logit of the wrong answer."""
    surprise = functional.softplus(wrongness)  # -ln p_t, which stays finite where the sigmoid rounds to 1.
    log_wrong = wrongness - surprise
    focus = (log_wrong * gamma).exp_().mul_(weight)
    wrong = log_wrong.exp_()
    slope = (1 - wrong).mul_(surprise).mul_(gamma).add_(wrong).mul_(focus)
    return focus.mul_(surprise), slope


class _WithGradient(torch.autograd.Function):
    """Ties a value to the logits by a known gradient. Autograd would keep six tensors of their size."""

    @staticmethod
    def forward(context: Any, logits: Tensor, value: Tensor, gradient: Tensor) -> Tensor:
        context.save_for_backward(gradient.view(logits.shape))
        return value.clone()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        return context.saved_tensors[0] * upstream, None, None


def _processes() -> int:
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def _summed(values: Tensor) -> Tensor:
    values = values.detach().clone()
    if _processes() > 1:
        distributed.all_reduce(values)
    return values
