"""A simulated data centre in which to rehearse and test the collection."""
