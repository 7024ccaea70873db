"""The conformance scenario. It drives the collection only through ansible-playbook, and imports none of it."""
