"""The gates, each of which decides whether the measured coverage is enough."""
