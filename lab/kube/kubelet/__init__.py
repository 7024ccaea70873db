"""A simulation of every machine's kubelet, with its Node, its pods and its network."""
