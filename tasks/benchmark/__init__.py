"""Times Tiercel against its peer on real suites, and proves that their results are equal."""
