"""Rules from recorded statistics to findings."""
