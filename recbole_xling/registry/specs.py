"""Finds the spec of any model that `--model` can name."""

from recbole_xling.config.spec import ModelSpec
from recbole_xling.models import counting, igniter, sentence_cosine, tdar, xlingnrms
from recbole_xling.registry.external import (
    CLASS_PATH,
    get_installed_models,
    is_imported,
    load_external_spec,
)
from recbole_xling.registry.recbole_specs import (
    RECBOLE_FAMILIES,
    UNSUPPORTED_MODELS,
    RecBoleSpec,
    build_recbole_spec,
)
from recbole_xling.utils.errors import UserError, format_suggestion

NATIVE_SPECS = {
    spec.name: spec
    for package in (xlingnrms, igniter, tdar, sentence_cosine, counting)
    for spec in package.SPECS
}
"""This package's own models. To register another, add its package here."""
FAMILIES = {
    ModelSpec.family,
    *(spec.family for spec in NATIVE_SPECS.values()),
    *RECBOLE_FAMILIES.values(),
}


def list_models() -> list[str]:
    return [*NATIVE_SPECS, *RECBOLE_FAMILIES, *get_installed_models()]


def get_spec(name: str) -> ModelSpec:
    """Return the spec for a name or a class path. An external model's module is imported."""
    if name in NATIVE_SPECS:
        return NATIVE_SPECS[name]
    if name in RECBOLE_FAMILIES:
        return build_recbole_spec(name, RECBOLE_FAMILIES[name])
    if CLASS_PATH.fullmatch(name) or name in get_installed_models():
        return load_external_spec(get_installed_models().get(name, name))
    if name in UNSUPPORTED_MODELS:
        raise UserError(f"RecBole's {name} can't run here: {UNSUPPORTED_MODELS[name]}")
    suggestion = format_suggestion(name, [*list_models(), *UNSUPPORTED_MODELS])
    raise UserError(
        f"There is no such model.{suggestion} --help lists the models. Give your own as "
        "package.module:Class"
    )


def get_stored_spec(name: str, origin: object) -> ModelSpec:
    """Return the spec for a name that was read from a file, which must not trigger an import."""
    if CLASS_PATH.fullmatch(name) and not (
        is_imported(name) or name in get_installed_models().values()
    ):
        raise UserError(
            f"{origin} names the external model {name}. Importing it would run its code. If you "
            f"trust it, give --model={name}, or import its module in your program first."
        )
    try:
        return get_spec(name)
    except UserError as error:
        raise UserError(f"{origin} names the model {name!r}. {error}.") from None


def find_news_model(name: str) -> str | None:
    """Return the name of the registered NewsModel that `name` matches, ignoring case."""
    for candidate in (*NATIVE_SPECS, *get_installed_models()):
        if candidate.lower() == name.lower() and not isinstance(get_spec(candidate), RecBoleSpec):
            return candidate
    return None
