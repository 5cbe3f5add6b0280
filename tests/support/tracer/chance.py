"""What generated programs call: seeded decisions, failures, and ways to drive a function.

Each call site has a temper of its own, so that some branches go one way hundreds of times before they go
the other, and some never do. Everything that happens is written to `story`.
"""

import random
import sys
import threading
import types

story = []
_rng = random.Random()
_state = {}
_columns = {}


class Red(Exception):
    pass


class Blue(Exception):
    pass


def begin(seed):
    _rng.seed(seed)
    _state.clear()
    _state.update(fuel=20, failure=_rng.choice([0.0, 0.05, 0.2]))


def tell(error):
    places, entry = [], error.__traceback__
    while entry:
        code = entry.tb_frame.f_code
        if "program_" in code.co_filename:
            if id(code) not in _columns:
                _columns[id(code)] = code, list(getattr(code, "co_positions", list)())
            columns = _columns[id(code)][1]
            places.append((code.co_name, entry.tb_lineno, columns and columns[entry.tb_lasti // 2]))
        entry = entry.tb_next
    event = type(error).__name__, type(error.__context__).__name__, places
    if event not in story[-3:]:
        story.append(event)


def flip(site):
    if site not in _state:
        _state[site] = _rng.choice([0, 0.003, 0.5, 0.5, 0.997, 1]), _rng.choice([0, 0, 0.02, 1, 3])
    odds, frailty = _state[site]
    if _rng.random() < frailty * _state["failure"]:
        raise _rng.choice([Red, Blue, mixed])()
    return _rng.random() < odds


def mixed():
    if sys.version_info < (3, 11):
        return KeyError()
    return ExceptionGroup("mixed", _rng.sample([Red(), Blue(), KeyError()], 2))  # noqa: F821


def fuel():
    _state["fuel"] -= 1
    return _state["fuel"] > 0


def first(value, *others, key=None):
    return value


def same(value):
    return value


def subject(site):
    return _rng.choice([0, 1, 7, "a", None, [1, 2], [1], {"k": 1}, {}]) if flip(site) else 0


def items(site):
    def lazily():
        while flip(site) and fuel():
            yield 1

    return lazily() if site % 2 else [1, 2][: flip(site) + flip(site)]


@types.coroutine
def pause(site):
    yield
    return flip(site)


async def stream(site):
    while await pause(site) and fuel():
        yield 1


class murky:
    """A value whose truth may fail."""

    def __init__(self, site):
        self.site = site

    def __bool__(self):
        return flip(self.site)


class guard(murky):
    def __enter__(self):
        flip(self.site)

    def __exit__(self, *error):
        return flip(-self.site)

    async def __aenter__(self):
        await pause(self.site)

    async def __aexit__(self, *error):
        return await pause(-self.site)


class Box:
    slot = 0
    get = staticmethod(same)

    def _fail_at_times(self, *arguments):
        if _rng.random() < 2 * _state["failure"]:
            raise Blue

    __setattr__ = __setitem__ = __delitem__ = _fail_at_times


box = Box()
# Unfinished generators stay alive, so that the garbage collector's timing plays no part.
_unfinished = []


def _steps(result):
    """Runs a generator or coroutine until it ends, is closed, or is left suspended."""
    _unfinished.append(result)
    for _ in range(30):
        luck = _rng.random()
        if luck < 0.04:
            return False
        try:
            if luck < 0.1:
                return result.close()
            result.throw(Red()) if luck < 0.18 else result.send(_rng.choice([None, None, None, 1]) if _ else None)
        except StopIteration:
            return True


def _call(function):
    try:
        result = function()
        if isinstance(result, types.AsyncGeneratorType):
            _unfinished.append(result)
            for _ in range(8):
                step = _rng.choice([result.__anext__] * 8 + [result.aclose, lambda: result.athrow(Red())])
                if not _steps(step()):
                    break
        elif isinstance(result, types.GeneratorType | types.CoroutineType):
            _steps(result)
    except BaseException as error:
        tell(error)


def drive(site, outermost):
    def calls(function):
        for _ in range(_rng.choice([1, 2, 2, 3, 6, 6, 200] if outermost else [0, 1, 1, 2])):
            if outermost:
                _state["fuel"] = 12
            _call(function)

    def decorate(function):
        if outermost and _rng.random() < 0.2:
            thread = threading.Thread(target=calls, args=[function])
            thread.start()
            thread.join()
        else:
            calls(function)
        return function

    return decorate
