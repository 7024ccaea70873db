"""Simulated Talos machines that answer the real talosctl."""
