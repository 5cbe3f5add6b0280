# MOVED
from tiercel.changes.tool_files import is_tool_file as is_litter
from tiercel.changes.tool_files import is_tool_path as lies_in_litter
