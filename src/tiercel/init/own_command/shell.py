"""Follows shell commands without running them, and notes those that install packages or run tests.

It has no control flow: it goes through both branches of an `if`, and once through a loop.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path

from tiercel.agent import log
from tiercel.config.packages import read_package
from tiercel.config.reading import lines, text_of
from tiercel.config.reading import words as words_of
from tiercel.init.own_command import arguments, installers, recipes
from tiercel.init.own_command.installers import Options
from tiercel.init.own_command.model import UNKNOWN, Installed, OwnCommand, Runner
from tiercel.init.own_command.recipes import Recipe
from tiercel.tree import within

_UNSET = "\u2049"
"""Stands for a variable that the files give no value. It is empty in a command, and unknown in another variable."""
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_EXPANSION = re.compile(r"\$\{(\w+|[@*])(?::?[-=]([^{}]*)|[^{}]*)\}|\$(\w+|[@*?])")
_SUBSTITUTION = re.compile(r"\$\(([^()]*)\)|`([^`]*)`")
_PYTHON = re.compile(r"(python|pypy)[\d.]*|py")
_PREFIXES = ("if", "then", "elif", "do", "!", "{", "exec", "time", "env", "command", "xvfb-run", "nice")
_OF_COVERAGE = {
    "--source": "--cov", "--rcfile": "--cov-config", "--fail-under": "--cov-fail-under", "--branch": "--cov-branch",
}  # fmt: skip
_OF_COVERAGE_WITH_VALUE = (
    *list(_OF_COVERAGE)[:3],
    "--omit",
    "--include",
    "--context",
    "--data-file",
    "--debug",
    "--concurrency",
)
_STARTS_DJANGO = re.compile(r"""(?s)get_runner|DiscoverRunner|\A(?=.*(_command_line|call_command)).*["']test["']""")
_ATTACHED = ("-mpytest", "-munittest", "-mcoverage", "-mdjango", "-mpip")
_DJANGO_PROGRAMS = ("django", "django-admin", "django-admin.py", "django-cadmin")


class Shell:
    """One job, such as a tox environment or a make target. `commands` are those in it that run tests."""

    def __init__(self, root: Path, members: Mapping[str, Path], origin: str, folder: Path) -> None:
        """`members` are the folders of the repository's packages, by name."""
        self._root, self._members, self._origin = root, members, origin
        self.folder = folder
        self.variables: dict[str, str] = {}
        self.installed = Installed()
        self.has_services = False
        self.commands: list[OwnCommand] = []
        self._steps: list[str] = []
        """Those so far that make a file or folder which the checkout lacks."""
        self._locals: dict[str, str] = {}
        self._pythonpath: list[Path] = []
        self._coverage: list[tuple[str, str]] = []
        self._open: list[object] = []
        """The scripts and recipes that are being followed, so that one which calls itself ends."""

    @contextmanager
    def subshell(self) -> Iterator[None]:
        before = self.folder, self.variables.copy(), self._locals.copy()
        yield
        self.folder, self.variables, self._locals = before

    def script(self, text: str, given: Sequence[str] = ()) -> None:
        self._locals["@"] = self._locals["*"] = " ".join(given)
        had_services = self.has_services
        for line in text.replace("\\\n", " ").splitlines():
            outer = []
            for words, end in _simple_commands(self._expanded(line)):
                if words[:1] == ["else"]:
                    words, self.has_services = words[1:], had_services
                self.run(words)
                if end == "(":
                    outer.append(self.folder)
                elif end.startswith(")") and outer:
                    self.folder = outer.pop()

    def _expanded(self, line: str) -> str:
        def value(found: re.Match[str]) -> str:
            known = {"PWD": str(self.folder)} | self.variables | self._locals
            return known.get(found[1] or found[3]) or found[2] or _UNSET

        line = _EXPANSION.sub(value, line)
        for _ in range(line.count("$(") + line.count("`")):
            line = _SUBSTITUTION.sub(lambda found: self._output(found[1] or found[2]), line)
        return line

    def _output(self, command: str) -> str:
        """Of the commands by which a script finds its way in the checkout."""
        match [word for word in words_of(command) if word not in ("--", "-f", "-P")]:
            case ["pwd"]:
                return str(self.folder)
            case ["git", "rev-parse", "--show-toplevel"]:
                return str(self._root)
            case ["dirname", path]:
                return os.path.dirname(path)
            case ["realpath" | "readlink", path] | ["cd", path, *_, "pwd"]:
                return os.path.normpath(self.folder / path)
        return UNKNOWN

    def run(self, words: Sequence[str]) -> None:
        """Follows one simple command, which may begin with assignments."""
        waiting, assigned = list(words), {}
        is_export = waiting[:1] == ["export"]
        while waiting and (waiting[0] in (*_PREFIXES, "export", "-a") or _ASSIGNMENT.fullmatch(waiting[0])):
            if assignment := _ASSIGNMENT.fullmatch(waiting.pop(0)):
                assigned[assignment[1]] = assignment[2]
        waiting = [bare for word in waiting if (bare := word.replace(_UNSET, "")) or not word]
        if is_export:
            self.variables |= assigned | {name: self._locals[name] for name in waiting if name in self._locals}
        elif not waiting:
            self._locals |= assigned
        elif waiting[0] in ("cd", "pushd"):
            self.change_folder(waiting[-1])
        elif waiting[0] in (".", "source"):
            self._program(waiting[-1], [])
        else:
            with self.subshell():
                self.variables |= assigned
                self._program(waiting[0], waiting[1:])

    def change_folder(self, name: str) -> bool:
        """Stays where it is, unless that is a folder of the repository."""
        folder = Path(os.path.normpath(self.folder / name))
        if is_there := os.path.isdir(folder) and within(folder, [self._root]):
            self.folder = folder
        return is_there

    def _program(self, program: str, words: list[str]) -> None:
        name = os.path.basename(program).lstrip(UNKNOWN)
        if not name and words:  # a prefix that is computed, such as the runner of a virtualenv
            self.run(words)
        elif name in ("pytest", "py.test"):
            self._tests("pytest", words)
        elif _PYTHON.fullmatch(name):
            self._python(words)
        elif name == "coverage":
            self._coverage_py(words)
        elif name in _DJANGO_PROGRAMS or name.endswith(".py"):
            self._python_script(program, words)
        elif name in ("mkdir", "touch", "cp", "ln") and words and not words[-1].startswith("-"):
            made = Path(os.path.normpath(self.folder / words[-1]))
            if within(made, [self._root]) and not os.path.lexists(made) and UNKNOWN not in words[-1]:
                self._steps.append(f"`{shlex.join([name, *words])}` (run it, or make it a task that the tests need)")
        elif name == "unittest":
            self._tests("unittest", words)
        elif re.fullmatch(r"pip[\d.]*", name) and "install" in words:
            installers.pip_install(self.installed, self.folder, Options(words[words.index("install") + 1 :]))
        elif name == "pip-sync" or (name == "pip" and words[:1] == ["sync"]):
            files = [word for word in Options(words).others if word != "sync"] or ["requirements.txt"]
            installers.pip_install(self.installed, self.folder, Options([f"-r{file}" for file in files]))
        elif name in ("uv", "poetry", "pdm", "hatch", "pipenv"):
            self._manager(name, words)
        elif name in ("make", "just", "poe", "task"):
            self._task_runner(name, words)
        elif name in ("docker", "docker-compose", "podman"):
            self.has_services |= "up" in words or "-d" in words
        elif name in ("sh", "bash", "zsh") and (rest := [word for word in words if not word.startswith("-")]):
            if any(re.fullmatch(r"-\w*c", word) for word in words):
                self.script(rest[0])
            else:
                self._shell_script(self.folder / rest[0], words[words.index(rest[0]) + 1 :])
        elif "/" in program:
            self._shell_script(self.folder / program, words)

    def _shell_script(self, path: Path, words: list[str]) -> None:
        if (
            within(path := Path(os.path.realpath(path)), [self._root])
            and os.path.isfile(path)
            and path not in self._open
        ):
            self._open.append(path)
            self._locals["0"] = self._locals["BASH_SOURCE"] = str(path)
            self.script(text_of(path), words)
            self._open.pop()

    def _python(self, words: list[str]) -> None:
        words = [part for word in words for part in (["-m", word[2:]] if word in _ATTACHED else [word])]
        while words and words[0].startswith("-") and not words[0].endswith("m") and words[0] != "-c":
            option, *words = words
            if option[:2] in ("-W", "-X"):
                value, words = (option[2:], words) if option[2:] else (" ".join(words[:1]), words[1:])
                if option[1] == "W":
                    self.variables["PYTHONWARNINGS"] = f"{self.variables.get('PYTHONWARNINGS', '')},{value}".lstrip(",")
                elif variable := {"dev": "PYTHONDEVMODE", "utf8": "PYTHONUTF8"}.get(value):
                    self.variables[variable] = "1"
        if len(words) > 1 and re.fullmatch(r"-\w*m", words[0]):
            self._pythonpath += [] if re.search("[IP]", words[0]) else [self.folder]
            own = f"{words[1].replace('.', '/')}.py"
            self._program(own if os.path.isfile(self.folder / own) else words[1], words[2:])
            self._pythonpath = []
        elif words and words[0] != "-c":
            self._python_script(words[0], words[1:])

    def _python_script(self, program: str, words: list[str]) -> None:
        """manage.py, or a script such as runtests.py that starts a runner itself."""
        script = Path(os.path.normpath(self.folder / program))
        text = text_of(script) if within(os.path.realpath(script), [self._root]) else ""
        if script.name in (*_DJANGO_PROGRAMS, "manage.py"):
            if words[:1] == ["test"]:
                self._tests("django", words[1:], script if text else None)
        elif script.name in ("pytest", "py.test"):
            self._tests("pytest", words)
        elif "pytest.main(" in text:
            self._pythonpath.append(script.parent)
            self._tests("pytest", words)
        elif "django" in text and _STARTS_DJANGO.search(text):
            for labels in arguments.labels_in(text):
                self._tests("django", [*words, *labels], script)
        elif "unittest.main(" in text:
            self._pythonpath.append(script.parent)
            self._tests("unittest", [program])
        self._pythonpath = []

    def _coverage_py(self, words: list[str]) -> None:
        """Its threshold and the files that this is for become pytest-cov's options."""
        action, *waiting = words or [""]
        found = []
        while waiting and waiting[0].startswith("-") and (waiting[0] not in ("-m", "--module") or action != "run"):
            name, equals, value = waiting.pop(0).partition("=")
            value = waiting.pop(0) if waiting and not equals and name in _OF_COVERAGE_WITH_VALUE else value
            found += [(_OF_COVERAGE[name], part) for part in value.split(",") if name in _OF_COVERAGE]
        if action == "run":
            self._coverage = found
            self._python(["-m", *waiting[1:]] if waiting[:1] == ["--module"] else waiting)
            self._coverage = []
        elif action in ("report", "html", "xml", "json", "lcov") and self.commands:
            for command in self.commands:
                command.reports_coverage = True
            for name, value in found:
                arguments.add_option(self.commands[-1], name, value)

    def _manager(self, tool: str, words: list[str]) -> None:
        action, *rest = Options(words, until_command=True).others or [""]
        options = Options([*words[: len(words) - len(rest) - 1], *rest], until_command=action == "run")
        self.change_folder(os.path.join(".", *options.values("--directory")))
        if tool == "uv" and action == "pip":
            self._program("pip", rest)
        elif tool == "uv" and action in ("sync", "run"):
            installers.uv_sync(self.installed, self.folder, options, self._members)
        elif tool in ("poetry", "pdm") and action in ("install", "sync"):
            install = installers.poetry_install if tool == "poetry" else installers.pdm_install
            install(self.installed, self.folder, options)
        if tool == "hatch":
            self._hatch(action, options.others)
        elif tool == "pdm" and (named := options.others if action == "run" else [action, *rest]):
            if not self.recipe(recipes.of_tasks(read_package(self.folder), tool), named[0], named[1:]):
                self.run(named if action == "run" else [])
        elif action == "run":
            self.run(["python", "-m", *options.others] if tool == "uv" and options.has("-m") else options.others)

    def _hatch(self, action: str, words: list[str]) -> None:
        package, words = read_package(self.folder), [word for word in words if word[:1] != "+"]
        if action == "test":
            name, script = "hatch-test", "pytest"
            settings = recipes.hatch_environment(package, name)
            words = [
                script,
                *lines(settings.get("extra-args")),
                *(words or lines(settings.get("default-args", "tests"))),
            ]
        elif action == "run" and words:
            name, _, script = words[0].rpartition(":")
            settings = recipes.hatch_environment(package, name := name.partition(".")[0] or "default")
        else:
            return
        listed = [*lines(settings.get("dependencies")), *lines(settings.get("extra-dependencies"))]
        if action == "test" and "dependencies" not in settings:
            listed += ["pytest", "pytest-mock", "pytest-rerunfailures"]  # of those that hatch adds, what tests may use
        for line in listed:
            installers.add_requirement(self.installed, self.folder, re.sub(r"\{[^{}]*\}", UNKNOWN, line))
        self.installed.add_package(self.folder, lines(settings.get("features")))
        self.installed.groups += ((self.folder, group) for group in lines(settings.get("dependency-groups")))
        self.variables |= recipes.hatch_variables(package, name)
        if not self.recipe(recipes.of_hatch(package, name), script, words[1:], name):
            self.run([script, *words[1:]])

    def _task_runner(self, tool: str, words: list[str]) -> None:
        options = Options(words, until_command=tool != "make")
        given = {found[1]: found[2] for word in options.others if (found := _ASSIGNMENT.fullmatch(word))}
        names = [word for word in options.others if not _ASSIGNMENT.fullmatch(word)]
        if tool == "make" and self.change_folder(os.path.join(".", *options.values("-C", "--directory"))):
            for name in names:
                self.recipe(recipes.of_make(self.folder, given), name)
        elif tool == "just" and names:
            self.recipe(recipes.of_just(self.folder), names[0])
        elif tool != "make" and names:
            self.recipe(recipes.of_tasks(read_package(self.folder), tool), names[0], names[1:])

    def recipe(self, known: Mapping[str, Recipe], name: str, given: Sequence[str] = (), scope: str = "") -> bool:
        """Follows a named script, with `given` after its last step. Returns whether there is one to follow."""
        if name not in known or (key := (self.folder, scope, name, known[name].steps)) in self._open:
            return False
        self._open.append(key)
        recipe = known[name]
        for other in recipe.before:
            self.recipe(known, other)
        for step in [*recipe.steps[:-1], *(f"{last} {shlex.join(given)}" for last in recipe.steps[-1:])]:
            with self.subshell():
                self.variables |= recipe.variables
                self.script(step)
        self._open.pop()
        return True

    def _tests(self, runner: Runner, words: list[str], script: Path | None = None) -> None:
        name = script.name if script else "django-admin"
        program = runner if runner != "django" else f"{name} test" if name in ("manage.py", "django-admin") else name
        shown = " ".join([program, *words])
        command = OwnCommand(
            origin=self._origin,
            shown=shown.replace(f"{self.folder}/", "")
            .replace(f"{arguments.SITE_PACKAGES}/", "")
            .replace(UNKNOWN, "..."),
            folder=self.folder,
            runner=runner,
            script=script,
            variables={name: value.replace(_UNSET, UNKNOWN) for name, value in self.variables.items()},
            pythonpath=self._pythonpath.copy(),
            installed=deepcopy(self.installed),
            has_services=self.has_services,
            dropped=self._steps.copy(),
        )
        for name, value in self._coverage:
            arguments.add_option(command, name, value)
        addopts = command.variables.pop("PYTEST_ADDOPTS", "") if runner == "pytest" else ""
        given = [word for word in (*words_of(addopts), *words) if word != UNKNOWN]
        read = arguments.read_pytest if runner == "pytest" else arguments.read_unittest
        if read(command, given) and all(within(path, [self._root]) for path in command.paths):
            self.commands.append(command)


def _simple_commands(line: str) -> Iterator[tuple[list[str], str]]:
    """The words of each command in a line, without its redirections, and the operator that ends it."""
    lexer = shlex.shlex(re.sub(r"\b\d>", ">", line), posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    words: list[str] = []
    with log.suppress(ValueError):  # a quotation that goes on in the next line
        for token in lexer:
            if token.startswith("#"):
                break
            if not token or token.strip(lexer.punctuation_chars):
                words.append(token)
            elif "<" in token or ">" in token:
                lexer.get_token()
            else:
                yield words, token
                words = []
    yield words, ""
