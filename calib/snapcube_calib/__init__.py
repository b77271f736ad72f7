"""Turns bench captures and lens designs into calibrations."""
