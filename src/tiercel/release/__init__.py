"""Deploy artifacts: the tracked tree, with the coverage reports that its clients name."""
