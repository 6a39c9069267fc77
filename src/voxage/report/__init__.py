"""Records and scores as tables, timelines, plots and pages."""
