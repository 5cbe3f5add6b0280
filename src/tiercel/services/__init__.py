"""The servers that tests need: Tiercel starts each, waits until it answers, resets it and stops it."""
