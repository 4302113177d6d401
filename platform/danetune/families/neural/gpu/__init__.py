"""The fast training step on a GPU: a CUDA graph of Triton kernels, checked before it is used."""
