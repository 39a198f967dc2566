"""What shows before the panels: the user's runs, and the wait for a model."""
