# MOVED
from tiercel.config.outputs import RECORD as RECORD
from tiercel.config.outputs import SHARED as SHARED
from tiercel.coverage.report_folder import check_replaceable as check_ours
from tiercel.coverage.report_folder import install_report as put_in_place
from tiercel.coverage.report_folder import outputs_lock as guard
from tiercel.coverage.report_folder import read_metadata as read_record
from tiercel.coverage.report_folder import remove_shared_files as remove_shared
from tiercel.coverage.report_folder import setuptools_warning as name_warning
