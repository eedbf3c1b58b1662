"""hpctune makes Slurm jobs faster without touching their source."""

# Import nothing here: `hpctune run` and `env` start with every job.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from hpctune.api.best import Best, Gain
    from hpctune.api.campaigns import tune, tune_file
    from hpctune.api.knowledge_base import KnowledgeBase
    from hpctune.app.tuner import Step, Tuner
    from hpctune.errors import BadInput, HpctuneError

__all__ = [
    "BadInput",
    "Best",
    "Gain",
    "HpctuneError",
    "KnowledgeBase",
    "Step",
    "Tuner",
    "tune",
    "tune_file",
]
_MODULES = {
    "api.best": ("Best", "Gain"),
    "api.campaigns": ("tune", "tune_file"),
    "api.knowledge_base": ("KnowledgeBase",),
    "app.tuner": ("Step", "Tuner"),
    "errors": ("BadInput", "HpctuneError"),
}

if not TYPE_CHECKING:  # or a type checker would let any misspelt name pass

    def __getattr__(name: str) -> object:
        from importlib import import_module

        for module in (module for module, names in _MODULES.items() if name in names):
            return getattr(import_module(f"hpctune.{module}"), name)
        raise AttributeError(f"module 'hpctune' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
