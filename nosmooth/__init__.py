"""Smooth and forecast partly observed dynamical systems."""
