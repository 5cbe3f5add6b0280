"""`tiercel init`: reads a repository as it is, without running any of it, and proposes the files that adopt it."""
