"""The manifests that Talos renders, and its controller that creates them."""
