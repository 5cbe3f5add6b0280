# MOVED
from tiercel.output.shell import Shell as Shell
from tiercel.output.shell import started_in as started_in
