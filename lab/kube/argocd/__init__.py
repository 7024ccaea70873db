"""A simulation of Argo CD's application controller, over real `helm template` and server-side apply."""
