"""`tiercel audit`: what can be told of the tree without running it."""
