"""Tiercel runs a monorepo's tests as a task graph. Its Python API is `tiercel.api`."""
