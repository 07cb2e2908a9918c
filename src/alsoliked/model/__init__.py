"""A fitted model as users meet it: their own ids, filters, the fallback, explanations and the file."""
