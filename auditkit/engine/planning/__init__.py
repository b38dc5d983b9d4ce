"""What a study declares, and the keys by which its stages and models are known."""
