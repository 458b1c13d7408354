"""Finds and fingerprints the files that a conversion reads."""

from dataclasses import replace
from pathlib import Path

from recbole_xling.config.parsing import ARTICLES, EVENTS, FOLLOWS, ParserOptions
from recbole_xling.config.resolved import Settings
from recbole_xling.demo.simulation import DEMO_PREFIX, get_demo_path
from recbole_xling.formats import PARSERS
from recbole_xling.formats.files import RawFiles
from recbole_xling.formats.table_files import SUFFIXES
from recbole_xling.text.translation import FILE_KINDS, TranslatorSpec
from recbole_xling.utils.cache import TextCache
from recbole_xling.utils.errors import UserError

DEMO_HINT = (
    "To try it without downloading data, run the demo on simulated users: `make demo` in a "
    "checkout, or `recbole-xling train --config_files=demo`."
)


class Inputs:
    def __init__(self, settings: Settings, cache: TextCache) -> None:
        if settings.target_format is None:
            raise UserError(
                "There is no target_format. Give one with target_path, or a preset such as "
                f"--config_files=mind2adressa.\n{DEMO_HINT}"
            )
        self.logs: dict[str, RawFiles] = {}
        self.translators: dict[str, TranslatorSpec] = {}
        """Keyed by the domain whose titles they translate."""
        self.fingerprints: dict[str, dict[str, str]] = {}
        """The SHA-256 of each file, by the setting that names it."""
        self.missing: dict[str, str] = {}
        """An error message for each setting whose files were not found."""
        self.simulated = False
        self._cache = cache

        if settings.source_format != "none":
            self._find_log(
                settings.get_parser_options("source"), settings.source_format, settings.source_path
            )
            self._find_translators(settings)
        self._find_log(
            settings.get_parser_options("target"), settings.target_format, settings.target_path
        )
        self._find_model("sentence_encoder", settings.sentence_encoder)
        if settings.target_format == "table" and settings.shots != 0:
            _validate_events_name(self.logs["target"])

    def build_missing_error(self) -> UserError:
        return UserError("\n".join([*self.missing.values(), DEMO_HINT]))

    def _find_log(
        self, parser_options: ParserOptions, format_name: str, locations: list[str]
    ) -> None:
        domain = parser_options.domain
        parser, key = PARSERS[format_name], f"{domain}_path"
        paths = [self._resolve_path(location) for location in locations or [f"data/{format_name}"]]
        self.simulated |= any(location.startswith(DEMO_PREFIX) for location in locations)
        files = self.logs[domain] = RawFiles(
            paths, parser.get_file_kind, domain == "target", parser_options
        )
        absent = [path for path in paths if not path.exists()]
        if absent or not files.get_used_files():
            self.missing[key] = (
                f"Found no {parser.name} data in {' or '.join(map(str, absent or paths))}. "
                f"Put {parser.download} there, packed or not, or set "
                f"{key} to where it is."
            )
        else:
            files.validate_paths()
            self._add_fingerprint(key, files.get_used_files())

    def _find_translators(self, settings: Settings) -> None:
        forward = self._find_translator("translator", settings.translator)
        self.translators["source"] = forward
        if settings.translates_target:
            reverse = self._find_translator("reverse_translator", settings.reverse_translator)
            self.translators["target"] = (
                forward.reverse_direction() if reverse.kind == "auto" else reverse
            )

    def _find_translator(self, key: str, setting: str) -> TranslatorSpec:
        translator = TranslatorSpec.parse(key, setting)
        path = self._find_model(key, translator.location) if translator.kind == "model" else None
        if translator.kind in FILE_KINDS:
            path = self._resolve_path(translator.location)
            if path.is_file():
                self._add_fingerprint(key, {path: translator.kind})
            else:
                self.missing[key] = f"The {key}'s file '{translator.location}' does not exist."
        return replace(translator, location=str(path or translator.location))

    def _find_model(self, key: str, name: str) -> Path | None:
        """Fingerprint and return the model's directory. Return None for a model on the hub."""
        directory = Path(name).expanduser()
        if directory.is_dir():
            names = {path: path.relative_to(directory).as_posix() for path in directory.rglob("*")}
            files = {
                path: name for path, name in names.items() if path.is_file() and name[0] != "."
            }
            self._add_fingerprint(key, files)
            return directory
        return None

    def _add_fingerprint(self, key: str, files: dict[Path, str]) -> None:
        # Archives in different directories may share a name, so entries can't be keyed by it alone.
        entries = sorted(
            (name, self._cache.compute_file_digest(path)) for path, name in files.items()
        )
        self.fingerprints[key] = {}
        for name, digest in entries:
            while name in self.fingerprints[key]:
                name += " (another)"
            self.fingerprints[key][name] = digest

    def _resolve_path(self, location: str) -> Path:
        if location.startswith(DEMO_PREFIX):
            return get_demo_path(location, self._cache.path.parent)
        return Path(location).expanduser()


def _validate_events_name(files: RawFiles) -> None:
    """Raise if an events file seems misnamed, since the run would silently be zero-shot."""
    others = [path for path in files.unused if path.suffix.lower() in (*SUFFIXES, ".xlsx", ".gz")]
    if others and set(files.get_used_files().values()) - {FOLLOWS} == {ARTICLES}:
        raise UserError(
            f"Found no events table in {files.location}. If {others[0].name} holds the clicks, "
            f"save it as {EVENTS}.csv (or {', '.join(SUFFIXES[1:])}). If the site has no clicks, "
            "set shots=0."
        )
