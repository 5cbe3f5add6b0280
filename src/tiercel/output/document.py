# MOVED
from tiercel.output.json_output import Failure as Failure
from tiercel.output.json_output import batch_row as batch_row
from tiercel.output.json_output import empty_document as of_nothing
from tiercel.output.json_output import json_line as line
from tiercel.output.json_output import result_document as document
