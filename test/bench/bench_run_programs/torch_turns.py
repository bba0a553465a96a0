"""What the PyTorch programs share."""

import torch
from turns import DRY, Work


def finish():
    if not DRY:
        torch.cuda.synchronize()


def torch_work(step, tensors=lambda last: [last]):
    def whole_round():
        last = step()
        finish()
        return last

    def arrays(last):
        # As bytes, since NumPy has no bfloat16.
        return (each.detach().cpu().reshape(-1).view(torch.uint8).numpy() for each in tensors(last))

    finish()
    return Work(whole_round, arrays)
