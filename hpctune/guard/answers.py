"""The answer of `run` or `env`, kept so that a job's other tasks need not load HDF5 to get it.

One task claims the question with an empty file, and renames its answer over that. The others wait
for a while. A failure counts for the tasks of that Slurm step, since they must all run alike.
"""

import marshal
import os
import time
import zlib

from hpctune.guard.cache_folder import cache_folder, forget_old
from hpctune.guard.calling_shell import SHELLS, calling_shell
from hpctune.guard.channel import TuningFailed
from hpctune.machine import node_type

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping, Sequence
    from typing import Any

# The beginnings of the variables that a tuning depends on, besides those that it sets.
DECISIVE = (
    *("HPCTUNE_", "SLURM_HPCTUNE_", "SLURM_JOB_ID", "SLURM_CLUSTER_NAME", "SLURM_RESTART_COUNT"),
    *("SLURM_JOB_NUM_NODES", "SLURM_JOB_CPUS_PER_NODE", "SLURM_JOB_NODELIST", "SLURM_EXPORT_ENV"),
    *("SLURM_NTASKS", "SLURM_CPUS_PER_", "SLURM_MEM_PER_", "SLURM_GPU", "SLURM_GRES", "SLURM_TRES"),
    *("SRUN_", "LD_", "ASAN_", "APPTAINER", "SINGULARITY", "PATH", "HOME", "BASH_ENV"),
    *("OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_", "OMPI_MCA_hwloc_", "PRTE_MCA_hwloc_"),
)
_PAUSES = [0.05 * 1.3**step for step in range(16)]  # 11 s in all
_MOST_SCRIPT_WORDS = 40
_REUSED = "as chosen earlier in this job"


class KeptAnswer:
    def __init__(self, options: "Sequence[str]", words: "Sequence[str]") -> None:
        """Raises OSError if there is nowhere to keep it."""
        self._words = words
        self._free = _free_positions(words)
        self._question = ascii(
            (
                [option for option in options if option != "--"],
                [word for at, word in enumerate(words) if at not in self._free],
                sorted(item for item in os.environ.items() if item[0].startswith(DECISIVE)),
                (os.getcwd(), node_type(), __file__, "SLURMD_NODENAME" in os.environ),
                "" if words else calling_shell()[1:],  # which `env` looks at
            )
        )
        name = f"answer-{os.environ['SLURM_JOB_ID']}-{zlib.crc32(self._question.encode()):08x}"
        self._path = os.path.join(cache_folder(), name)
        self._stamps: dict[str, object] = {}
        has_peers = os.environ.get("SLURM_STEP_NUM_TASKS", "1") != "1"
        self._step = os.environ.get("SLURM_STEP_ID", "") if has_peers else ""

    def recall(self) -> "dict[str, Any] | None":
        """With the keys `env`, `exports`, `messages` and `arguments`.

        Raises TuningFailed if another task of this step has failed.
        """
        for suffix in ("", f"-{self._step}")[: 1 + bool(self._step)]:
            self._path += suffix  # where the job's answer is outdated, a step claims its own
            if (content := self._await_content()) is None:
                return None
            if answer := self._if_valid(content):
                return answer
        return None

    def _await_content(self) -> bytes | None:
        """None if this task is to work the answer out."""
        for pause in _PAUSES:
            try:
                os.close(os.open(self._path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
                return None
            except FileExistsError:
                pass
            with open(self._path, "rb", buffering=0) as file:
                status = os.fstat(file.fileno())
                if status.st_uid != os.getuid() or status.st_mode & 0o077:
                    return None
                if status.st_size:
                    return file.read()
            time.sleep(pause)
        return None

    def depends_on(self, paths: "Iterable[str]") -> None:
        """To be called before they are read."""
        self._stamps |= {path: _stamp(path) for path in paths}

    def keep(
        self,
        env: "Mapping[str, str]",
        exports: bytes,
        messages: "Sequence[str]",
        arguments: "Sequence[str]",
        fill: "Callable[[Sequence[str]], list[str]]",
        is_lasting: bool,
    ) -> None:
        """An answer that is not lasting serves only this step."""
        words, free = self._words, self._free
        fixed = [word for at, word in enumerate(words) if at not in free]
        answer = {
            "question": self._question,
            "step": None if is_lasting else self._step,
            "stamps": self._stamps,
            "inherited": {name: os.environ.get(name) for name in env},
            "env": dict(env),
            "exports": exports,
            "messages": [_as_reused(line) for line in messages],
            "filled": {word: fill([word]) for word in fixed} if _are_separate(words) else None,
            "arguments": list(arguments) if not _are_separate(words) else None,
        }
        self._replace(self._path, answer)

    def abandon(self, has_failed: bool = False) -> None:
        """Nobody is to wait for this process's answer."""
        failure = {"question": self._question, "step": self._step, "has_failed": True}
        for path in (self._path, f"{self._path}-{self._step}"):
            try:
                if not os.stat(path).st_size:
                    self._replace(path, failure if has_failed else {})
            except OSError:
                continue

    def _replace(self, target: str, answer: "dict[str, Any]") -> None:
        draft, content = f"{target}.{os.urandom(8).hex()}", marshal.dumps(answer)
        try:
            with open(os.open(draft, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600), "wb") as file:
                file.write(b"%08x" % zlib.crc32(content) + content)
            os.rename(draft, target)
            forget_old(os.path.dirname(target))
        except OSError:
            for path in (target, draft):
                try:
                    os.unlink(path)
                except OSError:
                    pass

    def _if_valid(self, content: bytes) -> "dict[str, Any] | None":
        if content[:8] != b"%08x" % zlib.crc32(content[8:]):
            return None
        answer: dict[str, Any] = marshal.loads(content[8:])
        if answer.get("question") != self._question:
            return None
        if answer["step"] is not None and not (self._step and answer["step"] == self._step):
            return None
        if answer.get("has_failed"):
            raise TuningFailed("hpctune failed in another task of this step")
        if any(os.environ.get(name) != value for name, value in answer["inherited"].items()):
            return None
        if any(_stamp(path) != stamp for path, stamp in answer["stamps"].items()):
            return None
        if (filled := answer["filled"]) is not None:
            answer["arguments"] = [each for w in self._words for each in filled.get(w, [w])]
        return answer


def _are_separate(words: "Sequence[str]") -> bool:
    """Whether no word changes how another is treated, as `sh -c` or a container's options do."""
    text = " ".join(words).upper() + " "
    names = text.replace("=", " ").split()
    has_script = "{" in text and "SH " in " ".join(text.split()) + " "
    exports = any(len(name) > 4 and "--EXPORT".startswith(name) for name in names)  # abbreviated
    fixes_threads = "MDRUN" in text or " OMP " in text or " ON T " in text  # launch.thread_options
    return not (
        has_script or exports or fixes_threads or "APPTAINER" in text or "SINGULARITY" in text
    )


def _free_positions(words: "Sequence[str]") -> set[int]:
    """The words in which tasks may differ, such as the name of each one's file."""
    if not _are_separate(words) or any(os.path.basename(word) in SHELLS for word in words):
        return set()
    # A script, or a word that names a variable, may undo the tuning, which the answer tells.
    return {
        at
        for at, word in enumerate(words)
        if at and "{" not in word and not word.partition("=")[0].isupper()
        if at >= _MOST_SCRIPT_WORDS or not (os.access(word, os.X_OK) and os.path.isfile(word))
    }


def _stamp(path: str) -> object:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _as_reused(line: str) -> str:
    is_first = line.startswith("hpctune: applied ") and _REUSED not in line
    return f"{line}; {_REUSED}" if is_first else line


class _Current:
    answer: KeptAnswer | None = None  # that this process is to work out

    def abandon(self) -> None:
        if self.answer:
            self.answer.abandon()


current = _Current()
