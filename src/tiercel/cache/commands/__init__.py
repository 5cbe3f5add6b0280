"""The cache of tasks, and of checks and delegates that ask for it. `cache.CommandCache` is the way in."""
