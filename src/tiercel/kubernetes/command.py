# MOVED
from tiercel.kubernetes.manifests import durations_from as carried
