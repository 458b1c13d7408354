"""Patches other packages' modules at the time that they are imported."""

import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import override

type Patch = Callable[[ModuleType], None]


class _PatchingFinder(MetaPathFinder):
    def __init__(self) -> None:
        self.patches: defaultdict[str, list[Patch]] = defaultdict(list)
        self.contexts: dict[str, Callable[[], AbstractContextManager[None]]] = {}
        self.factories: list[Callable[[str], Patch | None]] = []

    @override
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in self.patches or name in self.contexts:
            if spec := PathFinder.find_spec(name, path):
                context = self.contexts.get(name, nullcontext)
                spec.loader = _PatchingLoader(spec.loader, self.patches[name], context)
            return spec
        for factory in self.factories:
            if fill_module := factory(name):
                return ModuleSpec(name, _PatchingLoader(None, [fill_module], nullcontext))
        return None


class _PatchingLoader(Loader):
    def __init__(
        self,
        original: Loader | None,
        patches: list[Patch],
        context: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self.original, self.patches, self.context = original, patches, context

    @override
    def exec_module(self, module: ModuleType) -> None:
        if self.original and module.__spec__:
            module.__spec__.loader = vars(module)["__loader__"] = self.original
            with self.context():
                self.original.exec_module(module)
        for patch in self.patches:
            patch(module)


_FINDER = _PatchingFinder()
sys.meta_path.insert(0, _FINDER)


def patch_on_import(patches: dict[str, Patch]) -> None:
    """Patch each module now if it is loaded, and otherwise after it is imported."""
    for name, patch in patches.items():
        if name in sys.modules:
            patch(sys.modules[name])
        _FINDER.patches[name].append(patch)


def wrap_import(name: str, context: Callable[[], AbstractContextManager[None]]) -> None:
    """Execute the module `name` inside `context()` when it is imported."""
    _FINDER.contexts[name] = context


def add_virtual_modules(factory: Callable[[str], Patch | None]) -> None:
    """Provide modules that have no file. `factory(name)` returns what fills one, or None."""
    _FINDER.factories.append(factory)
