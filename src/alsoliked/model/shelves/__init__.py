"""A shop's shelves: together, audience, trending and due. Each is worked out from the data when asked for."""
