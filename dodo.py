from tasks.chores import *  # noqa: F403
from tiercel.doit import *  # noqa: F403
