# MOVED
from tiercel.config.model import SETTINGS_FILES as SETTINGS
from tiercel.config.model import code_folders as code_folders
