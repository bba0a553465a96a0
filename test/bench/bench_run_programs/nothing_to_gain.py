"""PyTorch programs whose copies are pinned, tiny or captured."""

import os

import torch
from torch import nn
from torch_turns import finish, torch_work
from turns import DEVICE, DRY, serve

CORES = sorted(os.sched_getaffinity(0))


def keep_to_one_core():
    """Cores differ by more than the 2% that is to be resolved, so both sides take the same one."""
    os.sched_setaffinity(0, CORES[-1:])


def perceptron():
    torch.manual_seed(0)
    layers = [layer for _ in range(4) for layer in (nn.Linear(512, 512), nn.GELU())]
    return nn.Sequential(*layers).to(DEVICE).requires_grad_(False)


def compiled():
    model = torch.compile(perceptron(), backend="eager" if DRY else "inductor")
    batch = torch.rand(16, 512)
    model(batch.to(DEVICE))
    keep_to_one_core()
    return torch_work(lambda: [model(batch.to(DEVICE)).cpu() for _ in range(50)][-1])


def items():
    values = torch.arange(1000, device=DEVICE).unbind()
    keep_to_one_core()
    return torch_work(lambda: torch.tensor([value.item() for value in values]))


def graphs():
    model = perceptron()
    source, result = torch.rand(512, 512), torch.empty(512, 512)
    if not DRY:
        source, result = source.pin_memory(), result.pin_memory()

    def step():
        result.copy_(model(source.to(DEVICE, non_blocking=True)), non_blocking=True)

    step()
    finish()
    if not DRY:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            step()

    def replay():
        for _ in range(1 if DRY else 50):
            (step if DRY else graph.replay)()
        return result

    result.zero_()
    keep_to_one_core()
    return torch_work(replay)


class Images(torch.utils.data.Dataset):
    def __init__(self):
        self.pixels = torch.randint(256, (64, 3, 96, 96), dtype=torch.uint8)

    def __len__(self):
        return 64 * 2 * len(CORES)

    def __getitem__(self, index):
        return self.pixels[index % 64].roll(index, 2) / 255, index % 10


def training():
    os.sched_setaffinity(0, CORES)
    torch.manual_seed(0)
    torch.backends.cudnn.deterministic = True
    features = [nn.Conv2d(3, 32, 4, stride=4), nn.ReLU(), nn.Conv2d(32, 64, 4, stride=4), nn.ReLU()]
    model = nn.Sequential(*features, nn.Flatten(), nn.Linear(64 * 6 * 6, 10)).to(DEVICE)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    loader = torch.utils.data.DataLoader(
        Images(), batch_size=64, num_workers=len(CORES), pin_memory=not DRY, persistent_workers=True
    )

    # A round is a whole epoch, so that no worker reads ahead during the other side's turn.
    def epoch():
        for batch in loader:
            images, labels = (each.to(DEVICE, non_blocking=True) for each in batch)
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()

    return torch_work(epoch, lambda _: model.parameters())


if __name__ == "__main__":
    serve(compiled, items, graphs, training)
