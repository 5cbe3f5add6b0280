# MOVED
from tiercel.commands.completion import selector_completions as selectors
