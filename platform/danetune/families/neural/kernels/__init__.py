"""Parts of a training step as machine code. Ask `danet.kernels.obstacle` before importing one."""
