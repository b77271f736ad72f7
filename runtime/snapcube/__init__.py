"""Live spectral cubes from snapshot hyperspectral cameras."""
