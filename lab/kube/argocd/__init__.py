"""Argo CD: a simulation of its controller over the real helm and git, or the real programs."""
