"""The report as a web page: no scripts, no outside files, and plots drawn as SVG."""
