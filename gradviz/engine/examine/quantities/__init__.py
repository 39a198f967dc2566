"""One recorded quantity a file. `registry` lists them."""
