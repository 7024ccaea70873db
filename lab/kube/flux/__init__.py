"""Flux: its controllers, simulated or real."""
