import time

import torch

frames = [torch.rand(3, 2160, 3840, pin_memory=True) for _ in range(4)]
result = torch.empty(3, 2160, 3840, pin_memory=True)
torch.cuda.synchronize()  # Starts CUDA.

start = time.perf_counter()
for number in range(24):
    image = frames[number % 4].cuda().sqrt()
    result.copy_(image)
print(f"24 frames in {time.perf_counter() - start:.2f} s")
