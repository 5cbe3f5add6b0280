"""Suites of the shapes that are hardest for a runner. Each function yields the name and text of every file."""

from collections.abc import Iterator

from tasks.benchmark.tour import monorepo

Files = Iterator[tuple[str, str]]
_SETTINGS = '[tool.pytest.ini_options]\npythonpath = ["src"]\n'
_FUNCTION = "def scale_{0}(value):\n    if value:\n        return value * {0}\n    return 0\n"
_PRIMES = """\
def primes_below(limit):
    found = []
    for number in range(2, limit):
        if all(number % prime for prime in found if prime * prime <= number):
            found.append(number)
    return found
"""


def tiny_files(count: int) -> Files:
    """Two tests in each file, of one function."""
    yield "pyproject.toml", _SETTINGS
    yield "src/scales/__init__.py", ""
    for module in range(0, count, 50):
        yield f"src/scales/from_{module}.py", "\n\n".join(map(_FUNCTION.format, range(module, module + 50)))
    for number in range(count):
        head, call = f"from scales.from_{number - number % 50} import scale_{number}", f"scale_{number}"
        tests = (f"def test_{value}():\n    assert {call}({value}) == {value * number}\n" for value in (0, 2))
        yield f"tests/test_scale_{number}.py", "\n\n".join([f"{head}\n", *tests])


def one_long_file(tests: int) -> Files:
    """Nine tenths of the tests are in one file."""
    yield "pyproject.toml", _SETTINGS
    yield "src/primes/__init__.py", _PRIMES
    for file, count in enumerate([tests * 9 // 10, *[tests // 100] * 10]):
        cases = (f"def test_{n}():\n    assert primes_below({1000 + n % 50})[3] == 7\n" for n in range(count))
        yield f"tests/test_primes_{file}.py", "\n\n".join(["from primes import primes_below\n", *cases])


def domains(count: int) -> Files:
    yield "pyproject.toml", _SETTINGS
    yield from monorepo.generate(count, seed=1)
