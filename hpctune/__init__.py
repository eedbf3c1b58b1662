"""hpctune makes Slurm jobs faster without touching their source."""

# Import nothing here: `hpctune run` and `env` start with every job.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from hpctune.app.tuner import Step, Tuner
    from hpctune.errors import BadInput, HpctuneError

__all__ = ["BadInput", "HpctuneError", "Step", "Tuner"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'hpctune' has no attribute '{name}'")
    from importlib import import_module

    home = "errors" if name in ("BadInput", "HpctuneError") else "app.tuner"
    return getattr(import_module(f"hpctune.{home}"), name)
