"""The baseline: an accepted measurement of coverage, which later runs must not fall below."""
