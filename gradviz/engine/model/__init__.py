"""Names, layers and ports of models and variables."""
