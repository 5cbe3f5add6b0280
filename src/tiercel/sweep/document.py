# MOVED
from tiercel.sweep.routes import load_routes as load_routes
