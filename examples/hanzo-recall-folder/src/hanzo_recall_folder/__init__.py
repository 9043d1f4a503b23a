"""Two example backends: `notes` has the six members, and `journal` the whole record protocol."""
