"""From a history to a list: filters, candidates, features, the second stage, the fallback and rules."""
