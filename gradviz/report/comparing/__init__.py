"""What changed between two recordings, and one writer for each format."""
