import time

import torch

frames = [torch.rand(3, 2160, 3840) for _ in range(4)]  # In place of a decoder's buffers.
torch.cuda.synchronize()  # Starts CUDA.

start = time.perf_counter()
for number in range(24):
    image = frames[number % 4].cuda().sqrt()
    result = image.cpu()
print(f"24 frames in {time.perf_counter() - start:.2f} s")
