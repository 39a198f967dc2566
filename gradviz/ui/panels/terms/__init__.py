"""The Terms view."""
