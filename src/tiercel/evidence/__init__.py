"""What a pytest session or a delegate left behind, and whether it accounts for every test and process."""
