"""A simulation of Longhorn's manager and admission webhook."""
