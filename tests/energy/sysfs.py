"""Each source's files, laid out as its documentation says, with counters that a test can move."""

PACKAGE_RANGE, DRAM_RANGE = 262143328850, 65712999613
# Two sockets. Only the packages and their memory may be summed.
ZONES = {
    "intel-rapl:0": "package-0",
    "intel-rapl:0:0": "core",
    "intel-rapl:0:1": "dram",
    "intel-rapl:1": "package-1",
    "intel-rapl:1:0": "dram",
    "intel-rapl:2": "psys",
    "intel-rapl-mmio:0": "package-0",
}


def _write(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(f"{content}\n")


def powercap(root, joules=0):
    """Each zone has counted so many, starting 50 J before its counter wraps."""
    _write(root / "class/powercap/intel-rapl", enabled=1)
    for zone, name in ZONES.items():
        limit = DRAM_RANGE if name == "dram" else PACKAGE_RANGE
        count = (joules - 50) * 10**6 % limit
        _write(
            root / "class/powercap" / zone, name=name, max_energy_range_uj=limit, energy_uj=count
        )


def cray(root, joules=0, startup=1679400000123456789, stamp=" 1679489427538236 us", hertz=10):
    _write(
        root / "cray/pm_counters",
        energy=f"{86329049 + joules} J{stamp}",
        cpu_energy=f"51234567 J{stamp}",
        power=f"412 W{stamp}",
        freshness=3461287 + joules,
        generation=12,
        startup=startup,
        raw_scan_hz=hertz,
        version=3,
    )
