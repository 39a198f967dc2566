"""The graph of layers or ops."""
