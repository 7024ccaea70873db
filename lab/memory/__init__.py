"""The lab inside one process: no sockets, no servers, and a virtual clock."""
