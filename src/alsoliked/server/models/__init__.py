"""The models that are served: where each comes from, how it is warmed, and how it is swapped."""
