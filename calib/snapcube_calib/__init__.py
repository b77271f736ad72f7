"""Turns bench captures into calibrations."""
