"""Find systems and architectures, built in or not, by the names of their entry points."""

import difflib
import pkgutil
import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import distributions
from typing import Any, NamedTuple

import entrypoints

__all__ = ["Family", "Plugin", "PluginError", "Registry", "architectures", "systems"]


class PluginError(ValueError):
    """An installed plugin is broken, or shares its name with another."""


class Plugin(NamedTuple):
    """A registered name, and the package that provides it."""

    name: str
    package: str
    version: str


class Family(ABC):
    """Many systems or architectures behind one entry point.

    Register the subclass as, say, ``dysts``, and its members are named ``dysts:Rossler``.
    """

    @abstractmethod
    def names(self) -> list[str]:
        """Return the members' names, without the family's."""

    @abstractmethod
    def create(self, name: str) -> Any:
        """Return a new instance of the member that has this name."""

    @abstractmethod
    def name_of(self, member: Any) -> str | None:
        """Return the name that `create` takes for this object, or None if it is no member."""


class Registry:
    """The classes that installed packages offer in one entry-point group.

    Parameters
    ----------
    group : str
        The entry-point group, which is also the module that exports `base`.
    base : str
        The name of the class that all of them derive from.
    """

    def __init__(self, group: str, base: str) -> None:
        self.group = group
        self.base = base
        self._path: list[str] | None = None
        self._entries: dict[str, list[_Entry]] = {}

    def names(self) -> list[str]:
        """Return the registered names, importing nothing. A family counts as one name."""
        return sorted(self._scan())

    def plugins(self) -> list[Plugin]:
        """Return each name with its package and version, importing nothing.

        A name that two packages claim is listed twice.
        """
        return sorted(entry.plugin for claims in self._scan().values() for entry in claims)

    def members(self, name: str) -> list[str]:
        """Import a plugin and return the names that it offers: a family's members, or its own."""
        entry = self._entry(name)
        with entry.blamed():
            found = entry.load()()
            return [f"{name}:{m}" for m in found.names()] if isinstance(found, Family) else [name]

    def resolve(self, name_or_object: Any) -> Any:
        """Return a new instance for a name. An instance, registered or not, is returned as it is.

        Raises
        ------
        ValueError
            If no installed package offers the name.
        PluginError
            If the plugin is broken, or two packages claim the name.
        TypeError
            If given neither a name nor an instance.
        """
        if isinstance(name_or_object, str):
            return self._create(name_or_object)
        if not self._accepts(name_or_object):
            raise TypeError(
                f"Expected an instance of {self.group}.{self.base} or one of the names "
                f"{', '.join(self.names())}; got {name_or_object!r}."
                + (" Call the class to make one." if isinstance(name_or_object, type) else "")
            )
        return name_or_object

    def name_of(self, instance: Any) -> str | None:
        """Return the name that resolves to this object's class, or None if there is none."""
        kind = type(instance)
        for name, claims in self._scan(reuse=True).items():
            for entry in claims:
                module, _, attribute = entry.target.partition(":")
                if module not in sys.modules and attribute != kind.__name__:
                    continue  # it is not this object's, so spare the import
                with suppress(PluginError), entry.blamed():
                    found = entry.load()
                    if found is kind:
                        return name
                    if issubclass(found, Family) and (member := found().name_of(instance)):
                        return f"{name}:{member}"
        return None

    def _create(self, name: str) -> Any:
        head, colon, member = name.partition(":")
        entry = self._entry(head)
        with entry.blamed():
            found = entry.load()()
            members = found.names() if isinstance(found, Family) else None
        if members is None and colon:
            raise self._unknown(name, [head])
        if members is not None:
            if member not in members:
                raise self._unknown(name, [f"{head}:{known}" for known in members])
            with entry.blamed():
                found = found.create(member)
        if not self._accepts(found):
            raise PluginError(
                f"{entry} gives a {type(found).__name__}, which does not derive from "
                f"{self.group}.{self.base}. Update or uninstall that package."
            )
        return found

    def _accepts(self, instance: Any) -> bool:
        return isinstance(instance, pkgutil.resolve_name(f"{self.group}:{self.base}"))

    def _entry(self, name: str) -> "_Entry":
        # A miss looks again, for a plugin that was installed while this process ran.
        claims = self._scan(reuse=True).get(name) or self._scan().get(name)
        if not claims:
            raise self._unknown(name, self._entries, " A plugin's names come with its package.")
        if len({entry.target for entry in claims}) > 1:
            raise PluginError(
                f"The name is claimed more than once: {' and '.join(map(str, claims))}. "
                "Uninstall one, or import the class that you mean and pass an instance."
            )
        return claims[0]

    def _unknown(self, name: str, known: Iterable[str], advice: str = "") -> ValueError:
        spellings = {option.lower(): option for option in sorted(known)}
        near = [spellings[match] for match in difflib.get_close_matches(name.lower(), spellings)]
        guess = f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
        shown = list(spellings.values())
        listed = ", ".join(shown[:20]) + (f" and {len(shown) - 20} more" if shown[20:] else "")
        return ValueError(
            f"Unknown {self.base.lower()} {name!r}.{guess} Installed: {listed}.{advice}"
        )

    def _scan(self, *, reuse: bool = False) -> dict[str, list["_Entry"]]:
        if not reuse or self._path != sys.path:
            entries: dict[str, list[_Entry]] = {}
            for entry in _discover(self.group):
                entries.setdefault(entry.plugin.name, []).append(entry)
            self._entries, self._path = entries, list(sys.path)
        return self._entries


class _Entry(NamedTuple):
    plugin: Plugin
    target: str  # "module:Class"

    def __str__(self) -> str:
        name, package, version = self.plugin
        return f"{name!r} of the package {package} {version} ({self.target})"

    def load(self) -> Any:
        return entrypoints.EntryPoint.from_string(self.target, self.plugin.name).load()

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Report whatever goes wrong in the plugin's code as its package's fault."""
        try:
            yield
        except (Exception, SystemExit) as error:
            raise PluginError(
                f"{self} failed to load: {type(error).__name__}: {error}. "
                "Reinstall, update or uninstall that package."
            ) from error


def _discover(group: str) -> Iterator[_Entry]:
    # The walk of `entrypoints` ends at the first malformed file of any package, and loses every
    # package after it. So packages are read one by one, and only if they mention the group.
    seen = set()
    for distribution in distributions():
        package = f"in {distribution.locate_file('')}"
        try:
            if f"[{group}]" not in (distribution.read_text("entry_points.txt") or ""):
                continue
            package, version = distribution.name, distribution.version
            if package in seen:  # shadowed by a copy earlier on the path
                continue
            seen.add(package)
            for point in distribution.entry_points.select(group=group):
                yield _Entry(Plugin(point.name, package, version), point.value)
        except (OSError, KeyError, TypeError, ValueError) as error:
            warnings.warn(
                f"Skipping the package {package}: its entry_points.txt cannot be read ({error}). "
                "Reinstall or uninstall it.",
                stacklevel=2,
            )


systems = Registry("nosmooth.systems", "System")
architectures = Registry("nosmooth.architectures", "Architecture")
