"""The few verbs that string the stages together. The CLI, nox, doit and the API are thin over these."""
