"""Opens model files. A file is data: nothing in it runs without the user's consent."""
