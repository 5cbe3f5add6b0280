"""Kubernetes, through `kubectl`: manifests, following pods, and bringing their results back."""
