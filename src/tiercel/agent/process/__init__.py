"""The processes of one worker: the keeper, the warm pytest below it, and the children of tests."""
