import sys
from pathlib import Path

import click

from hpctune.cli.options import json_option, kbs_option
from hpctune.cli.output.printing import print_json, print_rows
from hpctune.doctor.cluster import check_cluster
from hpctune.doctor.confinement import check_confinement
from hpctune.doctor.energy import check_energy_source
from hpctune.doctor.programs import check_mpi, check_thread_library
from hpctune.doctor.storage import check_storage
from hpctune.launch.request import Request


@click.command("doctor")
@kbs_option("A knowledge base to check, with its folder.  [default: $HPCTUNE_KB, else this folder]")
@json_option
def command(kbs: tuple[str, ...], as_json: bool) -> None:
    """Say what works on this machine, and how to mend what does not.

    \b
    Example:
      salloc --nodes=2 hpctune doctor --kb solver.h5
    """
    findings = [*check_cluster(), check_mpi(), check_thread_library(), check_confinement()]
    findings.append(check_energy_source())
    for kb in Request(kbs=kbs).with_default_knowledge().kbs or (".",):
        findings.append(check_storage(Path(kb)))
    if as_json:
        print_json(findings)
    else:
        for finding in findings:
            remedy = finding.remedy and f"-> {finding.remedy}"
            print_rows([(finding.subject, f"{finding.state}: {finding.detail}"), ("", remedy)])
    sys.exit(any(finding.state == "failed" for finding in findings))
