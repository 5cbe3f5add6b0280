# MOVED
from tiercel.config.schema import ApiDocs as ApiDocs
from tiercel.config.schema import Client as Client
from tiercel.config.schema import Deploy as Deploy
from tiercel.config.schema import Docs as Docs
from tiercel.config.schema import OpenApi as OpenApi
from tiercel.config.schema import Product as Product
from tiercel.config.schema import Report as Report
