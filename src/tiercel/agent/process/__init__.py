"""The processes of one worker: the keeper, and the warm pytest below it that is forked for each test file."""
