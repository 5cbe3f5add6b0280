# MOVED
from tiercel.config.products import with_present_products as with_present_products
from tiercel.config.products import with_products as with_products
from tiercel.config.sections import docs_paths as docs_paths
