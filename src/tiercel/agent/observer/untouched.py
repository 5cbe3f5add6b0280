"""`os` and `stat` as they were at the start, which no test can patch.

Through the real modules the observer would call a test's mocks, and look at pyfakefs's files.
"""

from __future__ import annotations

import sys

__all__ = ["os", "stat"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    import os
    import stat
else:
    _Namespace, _Function = type(sys.implementation), type(lambda: None)
    _ENCODING = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()
    os, stat = (_Namespace(**vars(__import__(name))) for name in ("os", "stat"))

    def _fsdecode(path):
        """Never a subclass of `str`, such as an enum's member, which has methods of its own and cannot be saved."""
        name = os.fspath(path)
        return str.__str__(name) if isinstance(name, str) else bytes.decode(name, *_ENCODING)

    os.fsdecode = _fsdecode
    # The functions of `os.path` find `os`, and each other, among their globals. So they get their own.
    _names = vars(os.path.genericpath) | vars(os.path) | {"os": os, "stat": stat}
    for _name, _one in list(_names.items()):
        if type(_one) is _Function and _one.__module__ in (os.path.__name__, "genericpath"):
            _names[_name] = _Function(_one.__code__, _names, _name, _one.__defaults__, _one.__closure__)
            _names[_name].__kwdefaults__ = _one.__kwdefaults__
    os.path = _Namespace(**_names)
