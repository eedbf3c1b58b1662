"""How much is read of files and of what programs print. docs/campaign-file.md states each."""

MAX_FILE_BYTES = 64 * 2**20
MAX_IMPORT_BYTES = 2**30
MAX_OUTPUT_BYTES = 2 * 2**30
MAX_METRIC_FILE_BYTES = 16 * 2**30
MAX_MATCHES = 10_000_000
MAX_COLUMNS = 2000
KEPT_START_BYTES, KEPT_END_BYTES = 4 * 2**10, 12 * 2**10  # of each stream of a trial
MAX_KEPT_BYTES = 8 * 2**20  # of all trials of one revision, once compressed


def over(limit: int) -> str:
    """As in a message: more than this many bytes."""
    amount = f"{limit / 2**30:g} GiB" if limit >= 2**30 else f"{limit / 2**20:g} MiB"
    return f"over the limit of {amount}"
