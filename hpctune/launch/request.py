"""What a whole job asked for, through the plugin's options or `hpctune sbatch`."""

import os
import re
import shlex
from pathlib import Path

import msgspec

from hpctune.errors import BadInput, unknown
from hpctune.slurm.carried import PREFIX

WRAPPER_VARIABLE = f"{PREFIX}WRAPPER"
LEARNED_POLICIES = ("offline", "cdmapp", "mixture")
POLICIES = (
    "off",
    "auto",
    "default",
    "static",
    "online",
    "analytic",
    "loadbalance",
    *LEARNED_POLICIES,
)


class TuneRequest(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """`--tune`: that the script's lines be caught."""

    options: tuple[str, ...] = ()  # the words of TUNE
    is_wrapped: bool = False  # and not asked of the plugin
    script: str = ""  # as it was given to the wrapper
    slurms_copy: str = ""  # of the script, once the job has started


class Request(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The TUNING options."""

    kbs: tuple[str, ...] = ()
    fields: dict[str, str] = {}
    defaults: dict[str, str] = {}
    all_knobs: bool = False
    minimize: str | tuple[str, ...] | None = None
    maximize: str | tuple[str, ...] | None = None
    subject_to: tuple[str, ...] = ()
    launcher: str | None = None
    policy: str | None = None
    resize: bool = False
    strict: bool = False
    record: bool = False
    tune: TuneRequest | None = None

    @property
    def only_tunes(self) -> bool:
        return bool(self.tune) and self == Request(tune=self.tune)

    @property
    def has_goal(self) -> bool:
        return bool(self.minimize or self.maximize or self.subject_to)

    def over(self, other: "Request") -> "Request":
        """With what this one leaves open taken from the other."""
        merged = {n: getattr(self, n) or getattr(other, n) for n in self.__struct_fields__}
        if self.minimize or self.maximize:  # which replace the whole goal
            merged |= {n: getattr(self, n) for n in ("minimize", "maximize", "subject_to")}
        merged["fields"] = other.fields | self.fields
        merged["defaults"] = other.defaults | self.defaults
        return Request(**merged)

    def in_this_job(self) -> "Request":
        """A command inherits its job's request; if it names other knowledge, only the policy."""
        if not (job := _users_request()):
            return self.with_default_knowledge()
        if not {Path(kb).absolute() for kb in self.kbs} <= set(map(Path, job.kbs)):
            job = Request(policy=job.policy)
        return _over_the_sites(self.over(job).with_default_knowledge())

    def with_default_knowledge(self) -> "Request":
        return self.over(Request(kbs=_paths(os.environ.get("HPCTUNE_KB", ""))))


def job_request() -> Request | None:
    """None if the job is not tuned as a whole."""
    request = _users_request()
    return request and _over_the_sites(request)


def _users_request() -> Request | None:
    given = {n.removeprefix(PREFIX): v for n, v in os.environ.items() if n.startswith(PREFIX)}
    if not given or "OFF" in given:
        return None
    wrapped = msgspec.json.decode(given.get("WRAPPER", "{}"), type=Request)
    if (tune := wrapped.tune) or "TUNE" in given:
        options = (*_words(given.get("TUNE", "")), *(tune.options if tune else ()))
        tune = msgspec.structs.replace(tune or TuneRequest(), options=options)
    folders = [Path(given.get("FOLDER", "")), Path()]
    return Request(
        kbs=tuple(_located(kb, folders) for kb in _paths(given.get("KB", ""))),
        fields=_fields(given.get("INPUT", "")),
        all_knobs="ALL_KNOBS" in given,
        policy=given.get("POLICY"),
        resize="RESIZE" in given,
        record="RECORD" in given and not tune,  # which records each of its lines
        tune=tune,
    ).over(wrapped)


def _over_the_sites(own: Request) -> Request:
    named = {Path(kb).absolute() for kb in own.kbs}
    sites = _paths(os.environ.get(f"{PREFIX}SITE_KB", ""))
    kbs = (*own.kbs, *(kb for kb in sites if Path(kb) not in named))
    policy = own.policy or os.environ.get(f"{PREFIX}SITE_POLICY")
    if policy and policy not in POLICIES:
        raise unknown("policy", policy, POLICIES)
    return msgspec.structs.replace(own, kbs=kbs, policy=policy)


def _paths(joined: str) -> tuple[str, ...]:
    return tuple(filter(None, joined.split(":")))


def _located(kb: str, folders: list[Path]) -> str:
    """From where the option was given, or else from the job's folder, as with --chdir."""
    paths = [(folder / os.path.expanduser(kb)).absolute() for folder in folders]  # noqa: PTH111
    return str(next(filter(os.path.exists, paths), paths[0]))


def _words(text: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(text))
    except ValueError as error:
        raise BadInput(f"--hpctune-tune: {str(error).lower()}") from None


def _fields(text: str) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in re.split(r",(?=\w+=)", text) if pair]
    if not all(name and equals for name, equals, _ in pairs):
        raise BadInput(f"--hpctune-input: '{text}' is not NAME=VALUE[,NAME=VALUE]")
    return {name: value for name, _, value in pairs}
