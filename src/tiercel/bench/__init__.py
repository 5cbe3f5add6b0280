"""`tiercel bench`: times commands against each other, and records the results."""
