"""The handlers of the Talos API."""
