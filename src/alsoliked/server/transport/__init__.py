"""From a socket to a request: connections, queues and limits on the rate."""
