"""Where stages run: PyTorch on any device, or converted graphs on the CPU."""
