# MOVED
from tiercel.files import is_stream as is_stream
from tiercel.files import open_output as delivering
