"""Reads sacct's lines, each of which is a job or one of its steps."""

import csv
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from hpctune.errors import BadInput, blame
from hpctune.slurm.time_limits import parse_time

COLUMNS = (
    "JobID,JobName,Partition,State,Elapsed,NTasks,ReqCPUS,AllocTRES,MaxRSS,"
    "TRESUsageInTot,TRESUsageInMin"
)
REMEDY = f"write it with: sacct -P -S now-90days -o {COLUMNS}"

_HEADER_WITHIN = 10  # lines
_FREE_TEXTS = ("jobname", "constraints", "submitline", "comment")  # sacct does not quote a |
_AMOUNT = re.compile(r"(\d{1,20}(?:\.\d+)?)([KMGTP]?)")
_JOB_ID = re.compile(r"(\d+(?:[_+]\d+|_\[[^]]*\]?)?)(?:\.([\w+]+))?")


@dataclass(frozen=True)
class Line:
    """Memory is in bytes. An amount is 0 if the file does not give it."""

    job: str
    step: str  # empty in the job's own line
    name: str
    fields: Mapping[str, str]  # what else tells jobs of one name apart
    state: str
    seconds: float
    nodes: int
    tasks: int
    cpus: int  # that it was given in all, like `gpus`
    asked_cpus: int
    gpus: int
    memory_limit: float  # of a node
    largest_task: float
    smallest_task: float
    all_tasks: float


def is_sacct(text: str) -> bool:
    """With a column such as `metric:time`, it has been made an ordinary table."""
    header = _header(text)
    return header is not None and not any(":" in name for name in header[2])


def read_lines(text: str) -> Iterator[Line]:
    if not (header := _header(text)):
        raise BadInput(f"sacct's header with JobID and State is missing; {REMEDY}")
    start, delimiter, names = header
    if delimiter == " ":
        raise BadInput(f"without -P, sacct cuts off names and numbers; {REMEDY}")
    if not {"elapsed", "elapsedraw"} & set(names):
        raise BadInput(f"sacct's column Elapsed is missing; {REMEDY}")
    if not {"nnodes", "allocnodes", "alloctres", "nodelist"} & set(names):
        raise BadInput(f"no column tells the jobs' nodes; {REMEDY}")
    for number, line in enumerate(_lines(text)[start:], start + 1):
        cells = _cells(line, delimiter)
        if any(cells) and [cell.lower() for cell in cells] != names:
            with blame(f"line {number}"):
                yield _line(_by_name(names, cells, delimiter))


def _lines(text: str, most: int = 0) -> list[str]:
    return re.split(r"\r\n?|\n", text, maxsplit=most)


def _header(text: str) -> tuple[int, str, list[str]] | None:
    """Its position, its delimiter and its names."""
    for at, line in enumerate(_lines(text[: 2**16], _HEADER_WITHIN)[:_HEADER_WITHIN]):
        for delimiter in "|,;\t " if "jobid" in line.lower() else "":
            names = [cell.lower() for cell in _cells(line, delimiter)]
            if "state" in names and {"jobid", "jobidraw"} & set(names):
                return at, delimiter, names
    return None


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        cells = (
            line.split("|") if delimiter == "|" else next(csv.reader([line], delimiter=delimiter))
        )
    except csv.Error as error:
        raise BadInput(str(error)) from None
    return [cell.strip() for cell in cells]


def _by_name(names: list[str], cells: list[str], delimiter: str) -> dict[str, str]:
    if (surplus := len(cells) - len(names)) > 0 and delimiter == "|":
        texts = [at for at, name in enumerate(names) if name in _FREE_TEXTS]
        if len(texts) == 1:
            text = slice(texts[0], texts[0] + surplus + 1)
            cells[text] = ["|".join(cells[text])]
    if len(cells) != len(names):
        raise BadInput(f"it has {len(cells)} cells for {len(names)} columns; {REMEDY}")
    return dict(zip(names, cells, strict=True))


def _line(cells: Mapping[str, str]) -> Line:
    def first(*names: str) -> str:
        return next(filter(None, map(cells.get, names)), "")

    def listed(column: str, name: str) -> str:
        """Of a list such as cpu=2,mem=1G."""
        found = re.search(rf"(?:^|,){name}=([^,]*)", first(column))
        return found[1] if found else ""

    if not (ids := _JOB_ID.fullmatch(first("jobid", "jobidraw"))):
        raise BadInput(f"{first('jobid', 'jobidraw')[:40]!r} is not the id of a job or a step")
    nodes = _count(listed("alloctres", "node") or first("allocnodes", "nnodes"))
    nodes = nodes or _count_hosts(first("nodelist"))
    cpus = _count(listed("alloctres", "cpu") or first("alloccpus", "ncpus"))
    tasks = _count(first("ntasks"))
    typed = re.findall(r"gres/gpu:[^=,]+=(\d+)", first("alloctres"))
    return Line(
        job=ids[1],
        step=ids[2] or "",
        name=first("jobname"),
        fields={name: cells[name] for name in ("partition", "user") if name in cells},
        state=first("state"),
        seconds=_amount(first("elapsedraw")) or parse_time(first("elapsed") or "0"),
        nodes=nodes,
        tasks=tasks,
        cpus=cpus,
        asked_cpus=_count(first("reqcpus") or listed("reqtres", "cpu")),
        gpus=_count(listed("alloctres", "gres/gpu")) or sum(map(_count, typed)),
        memory_limit=_per_node(listed("alloctres", "mem") or first("reqmem"), nodes or 1, cpus),
        largest_task=_amount(first("maxrss") or listed("tresusageinmax", "mem")),
        smallest_task=_amount(listed("tresusageinmin", "mem")),
        all_tasks=_amount(listed("tresusageintot", "mem")) or _amount(first("averss")) * tasks,
    )


def _amount(text: str, plain: str = "") -> float:
    """`plain` is the unit of a number without one."""
    if not text:
        return 0.0
    if not (amount := _AMOUNT.fullmatch(text)):
        raise BadInput(f"{text[:40]!r} is not an amount such as 12, 300K or 1.5G")
    return float(amount[1]) * 1024.0 ** " KMGTP".index(amount[2] or plain or " ")


def _count(text: str) -> int:
    """sacct writes 1024 nodes as 1K."""
    return round(_amount(text))


def _count_hosts(text: str) -> int:
    """Of a list such as n[1-4,7],gpu3."""
    total = 0
    for host in re.findall(r"(?:[^,[]|\[[^]]*\])+", "" if " " in text else text):
        count = 1
        for ranges in re.findall(r"\[([^]]*)\]", host):
            spans = re.findall(r"(\d{1,9})(?:-(\d{1,9}))?", ranges)
            count *= sum(int(last or first) - int(first) + 1 for first, last in spans)
        total += count
    return total


def _per_node(memory: str, nodes: int, cpus: int) -> float:
    """Before Slurm 21.08, ReqMem is for each node (4Gn) or for each CPU (4Gc)."""
    share = {"n": 1, "c": cpus / nodes}.get(memory[-1:], 1 / nodes)
    return _amount(memory.rstrip("nc?"), "M") * share
