"""Breaks Tiercel's core in small seeded ways, and checks that the tests notice."""
