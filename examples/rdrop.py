from torch import Tensor
from torch.nn import functional

import evalcore


class RDrop(evalcore.Method):
    """Takes the loss on two dropout passes over a batch, and makes them agree (Liang et al. 2021)."""

    title = "R-Drop"
    extra_passes = 3
    supports_micro_batches = True

    weight: float = 1.0
    """On the mean of the two KL divergences between the passes."""

    def loss(self, step: evalcore.Step) -> Tensor:
        again = step.forward()
        p = step.logits.log_softmax(-1)
        q = again.logits.log_softmax(-1)
        divergence = sum(functional.kl_div(a, b, log_target=True, reduction="batchmean") for a, b in ((p, q), (q, p)))
        return (step.task_loss + again.task_loss + self.weight * divergence) / 2
