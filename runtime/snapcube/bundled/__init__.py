"""Simulated cameras and trained models that ship with snapcube."""
