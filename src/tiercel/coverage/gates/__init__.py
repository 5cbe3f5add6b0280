"""Whether measured coverage is enough."""
