"""Finding the installed plugins. A bad plugin is set aside with its reason, and the others go on."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

import pluggy

from zoo.config import Config, check_settings, has_one_vocabulary, read_config
from zoo.errors import PluginError, ZooError, brief
from zoo.family import INTERFACE, Family, Hooks

_OWN_DISTRIBUTION = "ovd-zoo"


@dataclass
class Plugin:
    entry_point: EntryPoint
    families: list[Family] = field(default_factory=list)
    catalogue: Config | None = None
    problem: str | None = None

    @property
    def name(self) -> str:
        return self.entry_point.name

    @property
    def package(self) -> str:
        distribution = self.entry_point.dist
        return f"{distribution.name} {distribution.version}" if distribution else self.entry_point.module

    @property
    def complaint(self) -> str:
        return f"Plugin {self.name!r} ({self.package}) was skipped: {self.problem}"

    def set_aside(self, problem: str) -> None:
        self.families, self.catalogue, self.problem = [], None, problem


def discover(points: Iterable[EntryPoint] | None = None) -> list[Plugin]:
    """Load each entry point of the group `zoo`. The built-in ones come first, and so keep their names."""
    points = entry_points(group="zoo") if points is None else points
    own = set(_own_entry_points(points := list(points)))
    plugins = [Plugin(point) for point in sorted(points, key=lambda p: (p not in own, p.name, p.value))]
    for plugin in plugins:
        try:
            _load(plugin)
        except ZooError as error:
            plugin.set_aside(str(error))
        except (Exception, SystemExit) as error:
            plugin.set_aside(f"it failed to load ({type(error).__name__}: {brief(error)}).")
    return plugins


def _own_entry_points(points: list[EntryPoint]) -> list[EntryPoint]:
    # Reading a distribution's name parses its whole README, so ask once for each distribution.
    names = {id(point.dist): point.dist for point in points if point.dist}
    own = {key for key, distribution in names.items() if distribution.name == _OWN_DISTRIBUTION}
    return [point for point in points if id(point.dist) in own]


def _load(plugin: Plugin) -> None:
    module = plugin.entry_point.load()
    version = getattr(module, "ZOO_INTERFACE", None)
    if not isinstance(version, int):
        raise PluginError(f"its module does not set ZOO_INTERFACE (the current version is {INTERFACE}).")
    if version > INTERFACE:
        raise PluginError(f"it needs plugin interface {version}, and this is {INTERFACE}. Upgrade ovd-zoo.")
    # A manager for each plugin, so that one's exception cannot lose the others' results.
    manager = pluggy.PluginManager("zoo")
    manager.add_hookspecs(Hooks)
    manager.register(module)
    manager.check_pending()
    plugin.families = [family for families in manager.hook.zoo_families() for family in families]
    for path in manager.hook.zoo_catalogue():
        plugin.catalogue = read_config(Path(path))
    if not plugin.families and not plugin.catalogue:
        raise PluginError("it adds no family and no catalogue. Is @hookimpl missing?")
    for family in plugin.families:
        check_settings(family.defaults, f"the defaults of family {family.name!r}")
        if not has_one_vocabulary(family.abilities):
            raise PluginError(f"family {family.name!r} must declare open vocabulary or fixed classes.")
