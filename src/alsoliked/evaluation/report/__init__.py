"""An evaluation's results as tables, sentences and a web page with no scripts or outside files."""
