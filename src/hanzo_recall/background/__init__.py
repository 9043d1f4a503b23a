"""Work that belongs to no call: the runner that repeats it, and the lease that gives it to one process."""
