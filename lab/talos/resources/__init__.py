"""What a machine answers to `talosctl get`."""
