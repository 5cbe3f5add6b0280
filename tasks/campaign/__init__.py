"""A seeded fault campaign: breaks runs at random moments, and checks that none lies, hangs or leaks."""
