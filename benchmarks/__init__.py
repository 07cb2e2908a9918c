"""Measurements beside the peers. docs/performance.md and docs/accuracy.md hold the commands and the figures."""
