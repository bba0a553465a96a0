"""PyTorch's adapter, and the fast ways for many tensors, for one small one, and for modules."""
