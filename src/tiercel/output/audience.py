# MOVED
from tiercel.output.terminal import for_people as for_people
from tiercel.output.terminal import stdout_reserved as stdout_reserved
from tiercel.output.terminal import wants_json as wants_json
