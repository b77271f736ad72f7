"""From a measurement to spectral coefficients. Solvers know only optics and engines."""
