# MOVED
from tiercel.agent.plugin import DOTTED_TEST_FILES as DOTTED
