"""The checkpoints that the zoo knows: its own `zoo.toml`, then the plugins' entries, then the user's."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from zoo.config import SOURCES, Config, read_config
from zoo.errors import ConfigError, UsageError, suggestion
from zoo.family import Ability, Family
from zoo.manifest import stored_settings
from zoo.query.constants import CALIBRATED_THRESHOLD, Calibration, Judging
from zoo.registry import Plugin, discover

# These describe particular weights, so they do not pass to an entry that the user points elsewhere.
_ABOUT_THE_WEIGHTS = (
    *SOURCES,
    *("revision", "file", "sha256", "size_mb", "accuracy", "verified", "measured_precisions"),
    *("calibration", "judging"),
)


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One checkpoint. docs/weights.md describes the fields."""

    name: str
    family: Family
    abilities: frozenset[Ability]
    assumes_presence: bool
    repo: str | None = None
    revision: str | None = None
    url: str | None = None
    sha256: str | None = None
    path: Path | None = None
    file: str | None = None
    tokenizer: str | None = None
    extra_files: Mapping[str, str | None] = field(default_factory=dict)
    description: str | None = None
    licence: str | None = None
    size_mb: float | None = None
    accuracy: str | None = None
    verified: str = "untested"
    threshold: float = 0.3
    nms_iou: float = 0.5
    prompt: str = "{}"
    calibration: Calibration | None = None
    judging: Judging = field(default_factory=Judging)
    whole_expressions: bool = False
    measured_precisions: Sequence[str] = ()
    synonyms: Mapping[str, Sequence[str]] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, name: str, family: Family, settings: Mapping[str, Any]) -> "Entry":
        declared = {"abilities": family.abilities, "assumes_presence": family.assumes_presence}
        values: dict[str, Any] = {**declared, **family.defaults, **settings, "name": name, "family": family}
        values["abilities"] = frozenset(map(Ability, values["abilities"]))
        values["judging"] = Judging(**values.get("judging", {}))
        if "calibration" in values:
            values["calibration"] = Calibration(**values["calibration"])
            values["threshold"] = settings.get("threshold", CALIBRATED_THRESHOLD)
        return cls(**values)


class Catalogue:
    def __init__(self, plugins: Sequence[Plugin] | None = None, *, mirrored: bool = True) -> None:
        self.plugins = discover() if plugins is None else plugins
        self.families: dict[str, Family] = {}
        own = read_config(_own_config())
        self.default = own.default
        self.mirror = own.mirror
        self.mask_provider = str(own.mask_provider)
        self._settings = own.models
        for plugin in self.plugins:
            self._add_plugin(plugin)
        self.user_config = _user_config()
        if self.user_config:
            self._add_user_config(read_config(self.user_config))
        self.entries = {
            name: Entry.of(name, self.families[settings["family"]], settings)
            for name, settings in self._settings.items()
            if settings["family"] in self.families
        }
        if mirrored and self.mirror:
            for name, entry in self.entries.items():
                if entry.url:
                    self.entries[name] = replace(
                        entry, url=None, sha256=None, file=None, repo=f"{self.mirror}/{name}"
                    )

    @property
    def complaints(self) -> list[str]:
        """One line for each plugin that was set aside."""
        return [plugin.complaint for plugin in self.plugins if plugin.problem]

    def __getitem__(self, name: str) -> Entry:
        if name in self.entries:
            return self.entries[name]
        if name in self._settings:
            problem = f"Model {name!r} needs family {self._settings[name]['family']!r}, which did not load."
        else:
            problem = f"Unknown model {name!r}.{suggestion(name, self.entries)} `zoo list` shows them all."
        raise UsageError(" ".join([problem, *self.complaints]))

    def able_to(self, abilities: Collection[Ability]) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.abilities.issuperset(abilities)]

    def require(self, entry: Entry, abilities: Collection[Ability]) -> None:
        if lacking := sorted(set(abilities) - entry.abilities):
            names = [other.name for other in self.able_to(abilities)]
            others = ", ".join(names[:6]) + (" and more" if len(names) > 6 else "")
            advice = f"These do: {others}." if names else "No installed model does."
            if lacking == [Ability.SEGMENTATION]:
                advice += " The instance mode works with any model."
            raise UsageError(f"{entry.name} does not handle {' or '.join(lacking)}. {advice}")

    def _add_plugin(self, plugin: Plugin) -> None:
        models = plugin.catalogue.models if plugin.catalogue else {}
        families = {**self.families, **{family.name: family for family in plugin.families}}
        taken = [f"family name {family.name!r}" for family in plugin.families if family.name in self.families]
        taken += [f"model name {name!r}" for name in models if name in self._settings]
        if taken:
            plugin.set_aside(f"the {taken[0]} is already in use.")
        elif gaps := [gap for name in models if (gap := _gap(name, models[name], families))]:
            plugin.set_aside(f"in its catalogue, {gaps[0]}")
        else:
            self.families = families
            self._settings.update(models)

    def _add_user_config(self, config: Config) -> None:
        for name, own in config.models.items():
            known = self._settings.get(name, {})
            if any(key in own and own[key] != known.get(key) for key in SOURCES):
                known = {key: value for key, value in known.items() if key not in _ABOUT_THE_WEIGHTS}
            settings = known | (stored_settings(own["path"]) if "path" in own else {}) | own
            # What looks like a mistake may be a model of a broken plugin, which must not stop the rest.
            if not (gap := _gap(name, settings, self.families)):
                self._settings[name] = settings
            elif not self.complaints:
                hint = "" if "family" in settings else suggestion(name, self._settings)
                raise ConfigError(f"{config.path}: {gap}{hint}")
        self.default = config.default or self.default
        self.mirror = config.mirror
        self.mask_provider = config.mask_provider or self.mask_provider
        for name in config.default:
            if name not in self._settings and not self.complaints:
                hint = suggestion(name, self._settings)
                raise ConfigError(f"{config.path}: the default model {name!r} is unknown.{hint}")


def _gap(name: str, settings: Mapping[str, Any], families: Mapping[str, Family]) -> str | None:
    if "family" not in settings:
        return f"[models.{name}] is a new model, so it needs a 'family'."
    if (family := settings["family"]) not in families:
        return f"[models.{name}] names the unknown family {family!r}.{suggestion(family, families)}"
    if not any(key in settings for key in SOURCES) and not families[family].trainer:
        return f"[models.{name}] needs a 'url', a 'repo' or a 'path'."
    return None


def _own_config() -> Path:
    packaged = Path(__file__).with_name("zoo.toml")
    return packaged if packaged.exists() else Path(__file__).parents[1] / "zoo.toml"  # An editable install.


def _user_config() -> Path | None:
    if named := os.environ.get("ZOO_CONFIG"):
        return Path(named).expanduser()
    here = Path("zoo.toml")
    return here if here.is_file() and not here.samefile(_own_config()) else None
