"""Where Python begins. It imports little, since a job's task may need nothing more."""

import atexit
import io
import os
import sys

from hpctune.guard import answers
from hpctune.guard.channel import TUNED, UNRECORDED, UNTUNED, Guard, TuningFailed, state
from hpctune.guard.handover import hand_over
from hpctune.guard.isolation import isolate_libraries
from hpctune.machine import is_first_task

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def main() -> None:
    """For `python -m hpctune` and the entry point."""
    hand_over()
    if sys.argv[1:2] in (["run"], ["env"], ["render"]):
        _work_unguarded()
    if sys.argv[1:2] == ["tune"]:
        _tune_unguarded()
    from hpctune.cli import run_command_line

    run_command_line()


def work(add_packages: "Callable[[], None]") -> None:
    """For the guard, whose first argument says how."""
    role, _, text = sys.argv.pop(1).partition("=")
    settings = text.split(",")
    if role == "--unguarded":
        state.ignored = [int(number) for number in settings]
        add_packages()
        return _work_unguarded()
    state.attempt = settings[0]
    guard = state.guard = Guard(int(settings[1]), int(settings[2]))
    try:
        _reuse_answer(guard, word_count=int(settings[3]))
        add_packages()
        status, output = _captured_command_line()
        answers.current.abandon()
        guard.exit(status, output)
    except BaseException as error:
        guard.fail(_cause(error))


def _reuse_answer(guard: Guard, word_count: int) -> None:
    """Returns if there is none."""
    end = len(sys.argv) - word_count
    name, options, words = sys.argv[1], sys.argv[2:end], sys.argv[end:]
    if (
        (name, bool(words)) not in (("run", True), ("env", False))
        or not os.environ.get("SLURM_JOB_ID")
        or os.environ.get("HPCTUNE_TRACE")  # each node needs that folder made
        or any(option.partition("=")[0] in ("--learn", "--help", "-h") for option in options)
        or ("--record" in options and is_first_task())  # which needs more than the answer
    ):
        return
    try:
        kept = answers.KeptAnswer(options, words)
        if state.attempt != TUNED:
            return kept.abandon(has_failed=True)
        answers.current.answer = kept
        answer = kept.recall()
    except OSError:
        return
    if answer:
        os.write(2, os.fsencode("".join(f"{line}\n" for line in answer["messages"])))
        if name == "env":
            guard.exit(0, answer["exports"])
        guard.exec(answer["arguments"], answer["env"])


def _captured_command_line() -> tuple[int, bytes]:
    """The status and the output, so that a failure midway prints nothing."""
    isolate_libraries()
    from hpctune.cli import run_command_line

    own, output = sys.stdout, io.BytesIO()
    captured = sys.stdout = io.TextIOWrapper(output, errors="surrogateescape", write_through=True)
    status = 0
    try:
        run_command_line(is_guarded=True)
    except SystemExit as end:
        status = end.code if isinstance(end.code, int) else int(bool(end.code))
    finally:
        sys.stdout = own
        captured.detach()
    atexit._run_exitfuncs()  # the worker ends without Python's slow shutdown
    return status, output.getvalue()


def _work_unguarded() -> None:
    """The guard's attempts, within one process. A crash of this process is not survived."""
    isolate_libraries()
    is_job = sys.argv[1] in ("run", "env", "render")
    options = sys.argv[: sys.argv.index("--")] if "--" in sys.argv else sys.argv
    learns = any(option.partition("=")[0] == "--learn" for option in options)
    for state.attempt in (TUNED, *[UNRECORDED] * learns, UNTUNED):
        try:
            from hpctune.cli import run_command_line

            run_command_line(is_guarded=is_job)
        except Exception as error:
            if not is_job or state.has_started or state.attempt == UNTUNED or "--strict" in options:
                raise SystemExit(f"hpctune: error: {_cause(error)}") from None
            if state.attempt == TUNED and sys.stderr:
                print(f"hpctune: warning: {_cause(error)}; running untuned", file=sys.stderr)


def _tune_unguarded() -> None:
    """Where the guard was not built. A crash of this process is not survived."""
    isolate_libraries()
    end = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    options, words = sys.argv[:end], sys.argv[end + 1 :]
    try:
        from hpctune.cli import run_command_line

        run_command_line(is_guarded=True)
    except Exception as error:
        if state.has_started or not words or {"--dry-run", "--trials-only"} & {*options}:
            raise SystemExit(f"hpctune: error: {_cause(error)}") from None
        print(f"hpctune: warning: {_cause(error)}; running untuned", file=sys.stderr)
        from hpctune.launch.exec_command import exec_command

        exec_command(words, {})


def _cause(error: BaseException) -> str:
    while isinstance(error, ImportError) and isinstance(error.__cause__, ImportError):
        error = error.__cause__  # numpy wraps the cause in a page of advice
    text = " ".join(str(error).split())
    if isinstance(error, TuningFailed | OSError):
        return text
    return f"hpctune failed with {type(error).__name__}" + (f": {text[:500]}" if text else "")
