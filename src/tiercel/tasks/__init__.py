"""The kinds of task: each file says what one kind is, and how it runs."""
