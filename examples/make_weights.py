"""Writes random weights and inputs for the example network into the current folder."""

import numpy as np
from safetensors.numpy import save_file

FILES: dict[str, dict[str, tuple[int, ...]]] = {
    "weights.safetensors": {"fc1.weight": (16, 4), "fc1.bias": (16,), "fc2.weight": (3, 16)},
    "inputs.safetensors": {"features": (1000, 4), "prior": (1000, 3)},
}

random = np.random.default_rng(0)
for file, shapes in FILES.items():
    tensors = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    save_file(tensors, file)
