"""The baseline: an accepted measurement, which later runs must not fall below or shrink away from."""
