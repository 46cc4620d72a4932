"""Queries through NVML, which need neither torch nor a CUDA context."""
