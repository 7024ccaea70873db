"""The stored objects, and their form in an etcd database file."""
