"""Usage: bench_python.py [MiB]

Times copyplan beside PyTorch and CuPy, from pageable memory and into new arrays, and checks the bytes.
COPYPLAN_SOCKET, COPYPLAN_DB or COPYPLAN_PROFILE may name the GPU's profile. Fails if a target is missed.
"""

import statistics
import sys
import time

import copyplan
import cupy
import numpy as np
import torch

ROUNDS = 5


def same_bytes(result, reference):
    """Compares on the GPU, which is quick and leaves nothing in the CPU's cache."""
    return torch.equal(torch.as_tensor(result, device="cuda"), reference)


def median_times(copies, host, device):
    """Takes the copies in turn, so that drift hits all alike. The first round warms allocators up."""
    samples = {name: [] for name in copies}
    for _ in range(1 + ROUNDS):
        for name, copy in copies.items():
            # New bytes each time, or a recycled allocation would pass the check without a copy.
            host += 1
            device += 1
            torch.cuda.synchronize()
            time.sleep(0.02)  # Lets every worker fall asleep.
            start = time.perf_counter()
            result = copy()
            torch.cuda.synchronize()
            samples[name].append(time.perf_counter() - start)
            if not same_bytes(result, device):
                sys.exit(f"{name} miscopied")
            del result
    return {name: statistics.median(times[1:]) for name, times in samples.items()}


def main():
    size = int(sys.argv[1] if len(sys.argv) > 1 else 1024) << 20
    device = torch.randint(0, 256, (size,), dtype=torch.uint8, device="cuda")
    tensor = device.cpu()
    array = tensor.numpy()
    cupy_array = cupy.asarray(device)
    copyplan.plan(size, device=0)
    copyplan.prepare()

    rows = [
        ('tensor.to("cuda")', "upload(tensor)", 5),
        ('tensor.pin_memory().to("cuda")', "upload(tensor)", 2),
        ("cupy.asarray(array)", "upload(array)", 5),
        ("tensor.cpu()", "download(tensor)", 10),
        ("cupy_array.get()", "download(cupy_array)", None),
    ]
    outcomes = {}

    def ours(name, copy, source):
        def run():
            result = copy(source)
            outcomes[name] = copyplan.last_outcome()
            return result

        return {name: run}

    copies = {
        'tensor.to("cuda")': lambda: tensor.to("cuda"),
        'tensor.pin_memory().to("cuda")': lambda: tensor.pin_memory().to("cuda"),
        **ours("upload(tensor)", copyplan.upload, tensor),
        "cupy.asarray(array)": lambda: cupy.asarray(array),
        **ours("upload(array)", copyplan.upload, array),
        "tensor.cpu()": device.cpu,
        **ours("download(tensor)", copyplan.download, device),
        "cupy_array.get()": cupy_array.get,
        **ours("download(cupy_array)", copyplan.download, cupy_array),
    }
    times = median_times(copies, tensor, device)

    print(f"{size >> 20} MiB, {torch.cuda.get_device_name()}, medians of {ROUNDS}")
    print(f"PyTorch {torch.__version__}, CuPy {cupy.__version__}, NumPy {np.__version__}")
    missed = False
    for baseline, name, target in rows:
        ratio = times[baseline] / times[name]
        missed |= ratio < (target or 0)
        verdict = "" if target is None else f"target {target}x {'met' if ratio >= target else 'MISSED'}"
        outcome = outcomes[name]
        print(
            f"{baseline:31}{times[baseline] * 1e3:7.1f} ms  "
            f"{name:21}{times[name] * 1e3:6.1f} ms {ratio:5.1f}x  "
            f"{verdict:18} {outcome.strategy}, {outcome.threads} threads {outcome.reason}"
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
