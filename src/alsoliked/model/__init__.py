"""A fitted model: ids, filters, the fallback, explanations and the file."""
