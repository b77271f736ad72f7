"""`guided`: diffusion that is steered toward the measurement, after Hazineh et al."""

from snapcube.solvers.guided.solver import GuidedSolver

__all__ = ["GuidedSolver"]
