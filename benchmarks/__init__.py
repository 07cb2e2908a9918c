"""Measurements beside the peers. docs/performance.md and docs/accuracy.md hold commands and figures."""
