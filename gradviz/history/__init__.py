"""What this machine knows of the user's runs, apart from their recordings: where they are, and their code."""
