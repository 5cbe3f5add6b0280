"""From selectors to a plan; and tasks, their scheduler, and the events and result of a run."""
