"""What a piece left behind, and whether it accounts for every test and process."""
