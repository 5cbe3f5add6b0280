# TEMPORARY: use tiercel.cache.cache.ProjectCache, and delete this file.
from tiercel.cache.cache import ProjectCache
from tiercel.cache.entries import seconds_of

__all__ = ["Recall", "seconds_of"]


class Recall(ProjectCache):
    find = ProjectCache.lookup
    ran = ProjectCache.record
    conclude = ProjectCache.finish

    @property
    def off(self) -> str | None:
        return self.disabled
