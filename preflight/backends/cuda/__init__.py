"""NVIDIA GPUs: the driver API and cuRAND through cffi, NVML through pynvml."""
