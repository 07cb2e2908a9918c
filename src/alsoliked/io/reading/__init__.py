"""The steps of `read`: `reader` runs them, from `scanning` the tables to `assembling` the result."""
