# MOVED
from tiercel.output.why import PieceReason as PieceReason
from tiercel.output.why import ProjectReasons as ProjectReasons
from tiercel.output.why import show_reasons as show_reasons
