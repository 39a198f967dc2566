"""One file or folder for each panel."""
