"""talosctl's online commands, interpreted over the machines' RPC handlers."""
