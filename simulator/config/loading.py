"""Finding a description by name or path, and following `extends`."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, Protocol

from simulator import limits
from simulator.config.description import Config
from simulator.config.resolve import resolve
from simulator.config.settings import FILE_KEYS, Setting, apply, settings_of
from simulator.config.values import Number, fold
from simulator.config.writing import FORMAT_VERSION, stated_values
from simulator.config.yaml_file import read_yaml
from simulator.errors import Error, nearest
from simulator.files import StrPath

DEFAULT_PRESET = "u55-128"
ConfigLike = Config | StrPath

_VERSION = Number(1, FORMAT_VERSION, "a later format needs a newer macloom")


class Header(Protocol):
    @property
    def name(self) -> str: ...


def load_config(
    source: ConfigLike | None = DEFAULT_PRESET, overrides: Mapping[str, Any] | None = None
) -> Config:
    """The description that a preset's name or a YAML file gives, with `overrides` by dotted key."""
    if isinstance(source, Config) and not overrides:
        return source
    settings = _settings(DEFAULT_PRESET if source is None else source)
    for setting in settings_of(overrides or {}, "override"):
        apply(settings, setting)
    return resolve(settings, source.name if isinstance(source, Config) else str(source))


def from_dict(document: Mapping[str, Any], source: str = "the stored description") -> Config:
    """The inverse of `to_dict`."""
    if not isinstance(document, Mapping):
        raise Error(f"{source} is damaged: it holds no keys")
    return resolve(_layered(list(settings_of(document, source)), None), source)


def presets() -> dict[str, Config]:
    return {name: load_config(name) for name in _preset_files()}


def config_for_header(header: Header | None) -> Config:
    """The preset for the NPU that a driver payload names."""
    if header is None:
        return load_config()
    if (name := header.name.removeprefix("ethos-")) not in _preset_files():
        raise Error(f"the file is for an NPU that no preset describes ({name}). Give its description with -c")
    return load_config(name)


@cache
def _preset_files() -> dict[str, Path]:
    installed = Path(__file__).with_name("presets")
    folder = installed if installed.is_dir() else Path(__file__).parents[2] / "configs"
    paths = sorted(folder.glob("*.yaml"), key=lambda path: (path.stem[:4], len(path.stem), path.stem))
    return {path.stem: path for path in paths}


def _settings(source: ConfigLike) -> dict[str, Setting]:
    if isinstance(source, Config):
        return {setting.key: setting for setting in settings_of(stated_values(source), source.name)}
    if not isinstance(source, str | os.PathLike):
        raise Error(f"a config is a preset's name, a path or a Config, not {type(source).__name__}")
    return _file_settings(_find(source, Path()))


def _find(source: StrPath, folder: Path) -> Path:
    by_name = {fold(name): path for name, path in _preset_files().items()}
    if isinstance(source, str) and (preset := by_name.get(fold(source).removeprefix("ethos_"))):
        return preset
    path = folder / os.path.expanduser(source)  # noqa: PTH111  (Path's raises for an unknown user)
    if os.path.exists(path):  # noqa: PTH110  (Path's raises for a name that is too long)
        return path
    if "u85" in path.name.lower() and not path.suffix:
        raise Error(f"{source}: Ethos-U85 has another instruction set; macloom supports U55 and U65")
    if path.suffix:
        raise Error(f"cannot read {path}: there is no such file")
    raise Error(
        f"there is no preset or file {str(source)[:80]!r}. "
        f"Did you mean {nearest(path.name[:80], _preset_files())}? `macloom config` lists the presets"
    )


def _file_settings(path: Path, children: tuple[Path, ...] = ()) -> dict[str, Setting]:
    if path.resolve() in map(Path.resolve, children):
        raise Error(f"`extends` goes in a circle: {' -> '.join(map(str, (*children, path)))}")
    limits.EXTENDS_DEPTH.check(len(children), f"the chain of `extends` that reaches {path}")
    return {"name": Setting("name", path.stem, str(path))} | _layered(read_yaml(path), (*children, path))


def _layered(own: list[Setting], chain: tuple[Path, ...] | None) -> dict[str, Setting]:
    """A document's settings over those that it extends. Only the last file of a chain may extend."""
    about = {setting.key: setting for setting in own if setting.key in FILE_KEYS}
    if "version" in about:
        about["version"].read(_VERSION)
    settings = _inherited(about["extends"], chain) if "extends" in about else {}
    for setting in own:
        if setting.key not in FILE_KEYS:
            apply(settings, setting)
    return settings


def _inherited(extends: Setting, chain: tuple[Path, ...] | None) -> dict[str, Setting]:
    if chain is None or not extends.text.strip():
        raise extends.refusal("must name a preset or a file, and stand in a YAML file")
    try:
        parent = _find(extends.text.strip(), chain[-1].parent)
    except Error as error:
        raise Error(f"{extends.where}: {error}") from None
    settings = _file_settings(parent, chain)
    return {key: setting for key, setting in settings.items() if key not in ("name", "description")}
