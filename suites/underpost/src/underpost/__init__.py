"""The platform that the other domains are served on."""
