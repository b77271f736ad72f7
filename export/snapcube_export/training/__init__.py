"""Rendering examples, and fitting networks to them."""
