"""Names and graphs of models, read without running them."""
