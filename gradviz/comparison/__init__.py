"""What changed between two recordings, for the window and for reports."""
