"""Services that an outsider can call: in this process, behind a server, or at a remote endpoint."""
