"""CuPy on an NVIDIA GPU. Importing any module in here needs CuPy."""
