# MOVED
from tiercel.commands.cli import tiercel as tiercel
