"""The cache of passed tests. `cache.Cache` is the way in.

What is cached is a pytest session: the run of one test file, or of a whole project, or a listing of its test files.
"""
