"""Usage: snapshots.py cpu|copy_|to MEBIBYTES

One thread keeps setting a tensor to one value after another, and the main one copies it in the same stream.
Prints how many of the copies, or of the kernels after an upload, saw more than one value.
"""

import itertools
import sys
import threading

import torch

how, size = sys.argv[1], int(sys.argv[2]) << 18
weights = torch.zeros(size, device="cuda")
rows = weights.view(-1, 512)
ones, identity = torch.ones_like(rows), torch.eye(512, device="cuda")
done, mixed = threading.Event(), []


def train():
    for step in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
        if step % 16 == 0:
            torch.cuda.synchronize()
        if how == "copy_":
            least, most = torch.aminmax(weights)
            mixed.append(least != most)
        else:
            weights.add_(1)
            rows.addmm_(ones, identity)  # cuBLAS launches its own kernels.


if how == "to":
    import copyplan

trainer = threading.Thread(target=train)
trainer.start()
sources = [torch.full((size,), float(value)) for value in range(2)]
staged = 0
for step in range(40):
    if how == "copy_":
        weights.copy_(sources[step % 2])
        continue
    snapshot = copyplan.to(weights, "cpu") if how == "to" else weights.cpu()
    mixed.append(snapshot.min() != snapshot.max())
    staged += how == "to" and copyplan.last_outcome().strategy == "pageable/staged"
done.set()
trainer.join()
print(sum(map(int, mixed)), len(mixed), staged)
