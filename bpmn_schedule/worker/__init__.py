"""The loop that claims, runs and settles firings, and the protocol by which it drives a host."""
