"""Who may read and change what, on a server that several callers share."""
