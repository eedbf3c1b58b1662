"""A line sees the other programs of its job, also while a tuned line becomes its real run."""

import os
import subprocess
import sys

from hpctune.self_tuning.processes import process, with_words

LOOK = "from hpctune.self_tuning.concurrent import *; print({other_program() for _ in range(100)})"
EXECS_FOR_EVER = b"""
#include <unistd.h>
int main(int count, char **words) { execv(*words, words); }
"""


def test_a_program_is_seen_in_the_middle_of_an_exec(tmp_path):
    subprocess.run(["cc", "-xc", "-", "-o", tmp_path / "srun"], input=EXECS_FOR_EVER, check=True)
    with_neighbour = f"""
        ./srun & until grep -q srun /proc/$!/comm; do :; done
        "$0" -c '{LOOK}'; kill $!
    """
    seen = subprocess.check_output(
        ["sh", "-c", with_neighbour, sys.executable],
        cwd=tmp_path,
        env={"PATH": os.defpath, "SLURM_JOB_ID": "7"},
        start_new_session=True,
    )
    assert seen == b"{'srun'}\n"


def test_a_name_from_before_an_exec_is_read_again():
    with subprocess.Popen(["cat", "-"], stdin=subprocess.PIPE) as cat:
        now, words = with_words(process(cat.pid)._replace(name="hpctune"))
    assert (now.name, words) == ("cat", ["cat", "-"])
