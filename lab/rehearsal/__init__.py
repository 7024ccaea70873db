"""`lab rehearse`: a copy of a project, and simulated machines at the addresses of its inventory."""
