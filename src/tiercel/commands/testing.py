# MOVED
from tiercel.commands.test import run_of as run_of
