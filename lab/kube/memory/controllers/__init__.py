"""The controllers that `lab.kube.real_servers.CONTROLLERS` runs in the real lab, and the scheduler."""
