import os
import subprocess
import sys
import time

import msgspec

from hpctune.lease import EXPIRY_SECONDS, Lease, Owner

CONTENDER = """
import sys, pathlib
from hpctune.lease import Lease
folder = pathlib.Path(sys.argv[1])
for _ in range(40):
    lease = Lease(folder / "lease")
    while lease.acquire():
        pass
    (folder / "count").write_text(str(int((folder / "count").read_text()) + 1))
    lease.release()
"""


def test_one_holder_at_a_time(tmp_path):
    (tmp_path / "count").write_text("0")
    contenders = [subprocess.Popen([sys.executable, "-c", CONTENDER, tmp_path]) for _ in range(4)]
    assert [contender.wait(100) for contender in contenders] == [0] * 4
    assert (tmp_path / "count").read_text() == "160"


def test_an_owner_elsewhere_holds_it_until_it_expires(tmp_path):
    owner = Owner("far", 1, "another machine", "1", None)
    (tmp_path / "1").write_bytes(msgspec.json.encode(owner))
    lease = Lease(tmp_path)
    assert lease.acquire() == owner
    os.utime(tmp_path / "1", (time.time() - EXPIRY_SECONDS - 1,) * 2)
    assert lease.acquire() is None
    assert Lease(tmp_path).holder().pid == os.getpid()
    lease.release()
    assert Lease(tmp_path).holder() is None
