"""The format of `zoo.toml`: reading one file and checking its values."""

import math
import re
import tomllib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoo.errors import ConfigError, brief, suggestion
from zoo.family import VOCABULARIES, Ability
from zoo.folders import is_url
from zoo.query.constants import Calibration, Judging

FORMAT = 1

VERIFIED = {
    "real": "run with real weights",
    "stand-in": "equal to the authors' code on stand-in weights",
    "random": "equal to transformers on random weights",
    "loads": "loads only",
    "untested": "untested",
}
SOURCES = ("repo", "url", "path")
LOW_PRECISIONS = ("bfloat16", "float16", "int8")
_RIVAL = re.compile(r"([^{}]|\{value\}|\{noun\})+")


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _is_texts(value: Any) -> bool:
    return isinstance(value, list) and all(map(_is_text, value))


def _is_url(value: Any) -> bool:
    return isinstance(value, str) and is_url(value)


def has_one_vocabulary(abilities: Collection[str]) -> bool:
    """A model that only makes masks for given boxes needs none."""
    return len(VOCABULARIES.intersection(abilities)) == 1 or set(abilities) == {Ability.BOX_MASKS}


def _is_table_of(check: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, dict) and all(map(check, value.values()))


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _is_calibration(value: Any) -> bool:
    if not _is_table_of(_is_number)(value) or not value.keys() <= Calibration.__annotations__.keys():
        return False
    return "offset" in value and value.get("slope", 0) > 0 and min((value | {"offset": 0}).values()) >= 0


def _is_judging(value: Any) -> bool:
    checks: dict[str, Callable[[Any], bool]] = {
        "rival": lambda text: _is_text(text) and "{value}" in text and bool(_RIVAL.fullmatch(text)),
        "bare_noun": lambda flag: isinstance(flag, bool),
        **dict.fromkeys(("tolerance", "denial"), _is_number),
        **dict.fromkeys(
            ("sharpness", "support", "pixels", "naming", "wording"),
            lambda number: _is_number(number) and number >= 0,
        ),
    }
    return isinstance(value, dict) and all(key in checks and checks[key](value[key]) for key in value)


_Rule = tuple[Callable[[Any], bool], str]
_TEXT: _Rule = (_is_text, "text in quotes")
_FRACTION: _Rule = (lambda value: type(value) in (int, float) and 0 <= value <= 1, "a number from 0 to 1")

_MODEL_KEYS: dict[str, _Rule] = {
    **dict.fromkeys(("family", "repo", "revision", "path", "file", "sha256", "tokenizer"), _TEXT),
    **dict.fromkeys(("description", "licence", "accuracy"), _TEXT),
    "url": (_is_url, "an http or https address"),
    "extra_files": (
        lambda value: (
            _is_table_of(_is_url)(value) and all(re.fullmatch(r"\w[\w.-]*", name) for name in value)
        ),
        "a table from plain file names to http or https addresses",
    ),
    "abilities": (
        lambda value: _is_texts(value) and set(value) <= set(Ability) and has_one_vocabulary(value),
        f"a list drawn from {', '.join(Ability)}, with one of the first two",
    ),
    "assumes_presence": (lambda value: isinstance(value, bool), "true or false"),
    "whole_expressions": (lambda value: isinstance(value, bool), "true or false"),
    "calibration": (
        _is_calibration,
        "a table of numbers with 'slope' above 0, 'offset', and penalties from 0 up",
    ),
    "judging": (_is_judging, f"a table with any of {', '.join(Judging.__annotations__)}"),
    "size_mb": (lambda value: type(value) in (int, float) and value > 0, "a number above 0"),
    "verified": (lambda value: _is_text(value) and value in VERIFIED, f"one of {', '.join(VERIFIED)}"),
    "threshold": _FRACTION,
    "nms_iou": _FRACTION,
    "prompt": (lambda value: _is_text(value) and value.count("{}") == 1, "text with one {} for the query"),
    "measured_precisions": (
        lambda value: _is_texts(value) and set(value) <= set(LOW_PRECISIONS),
        f"a list drawn from {', '.join(LOW_PRECISIONS)}",
    ),
    "synonyms": (_is_table_of(_is_texts), "a table that gives each class a list of other names"),
    "options": (lambda value: isinstance(value, dict), "a table"),
}
_TOP_KEYS: dict[str, _Rule] = {
    "format": (lambda value: value == FORMAT, f"{FORMAT}; a later format needs a newer ovd-zoo"),
    "default": (lambda value: _is_text(value) or (_is_texts(value) and bool(value)), "one or more names"),
    "mask_provider": _TEXT,
    "mirror": (lambda value: _is_text(value) and "/" not in value, "the name of a Hub user or organisation"),
    "models": (_is_table_of(lambda value: isinstance(value, dict)), "made of [models.NAME] tables"),
}


@dataclass(frozen=True)
class Config:
    path: Path
    default: tuple[str, ...]
    models: dict[str, dict[str, Any]]
    mirror: str | None
    mask_provider: str | None


def read_config(path: Path) -> Config:
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise ConfigError(f"Cannot read {path}: {brief(error)}.") from error
    _check(content, _TOP_KEYS, str(path))
    models = content.get("models", {})
    for name, settings in models.items():
        check_settings(settings, f"{path}, [models.{name}]")
        if "path" in settings:
            settings["path"] = path.absolute().parent / Path(settings["path"]).expanduser()
    default = content.get("default", ())
    defaults = (default,) if isinstance(default, str) else tuple(default)
    return Config(path, defaults, models, content.get("mirror"), content.get("mask_provider"))


def check_settings(settings: Mapping[str, Any], where: str) -> None:
    _check(settings, _MODEL_KEYS, where)
    if sum(key in settings for key in SOURCES) > 1:
        raise ConfigError(f"{where}: give only one of 'repo', 'url' and 'path'.")


def _check(table: Mapping[str, Any], rules: Mapping[str, _Rule], where: str) -> None:
    for key, value in table.items():
        if key not in rules:
            raise ConfigError(f"{where}: unknown key {key!r}.{suggestion(key, rules)}")
        accepts, expected = rules[key]
        if not accepts(value):
            raise ConfigError(f"{where}: {key!r} is {value!r}, but must be {expected}.")
