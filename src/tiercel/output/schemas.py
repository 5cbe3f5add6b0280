# MOVED
from tiercel.output.json_output import configuration_schema as table_schema
from tiercel.output.json_output import result_schema as result_schema
