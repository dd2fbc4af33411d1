"""The report: a self-contained HTML page, SVG figures and tables, built from a run directory."""
