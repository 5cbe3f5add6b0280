# TEMPORARY: stop loading this with -p, and delete it. The pytest settings drive what it did.
