"""A currency, and a market that trades items for it."""
