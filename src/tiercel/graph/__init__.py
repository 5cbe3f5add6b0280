"""From a workspace and selectors to a graph of batches. No processes, no clock."""
