"""Properties of the journal, for any records, writers and damage."""

from hypothesis import given, settings
from hypothesis import strategies as st

from hpctune.knowledge.history import History
from hpctune.knowledge.journal import JournalWriter, read_journal

from knowledge.builders import observation

NUMBERS = st.floats(allow_nan=False, allow_infinity=False)
SCALARS = st.booleans() | st.integers(-(2**63), 2**63) | NUMBERS | st.text()
VALUES = SCALARS | st.lists(SCALARS, max_size=3).map(tuple)


def written(folder, records):
    writer = JournalWriter(folder)
    writer.append(records)
    writer.close()
    return writer.path


@given(VALUES, NUMBERS, st.text())
def test_a_record_comes_back_with_its_types_and_every_digit(tmp_path_factory, value, number, log):
    record = observation({"x": value}, {"time": number}, input={"n": value}, log=log)
    path = written(tmp_path_factory.mktemp("journal"), [record])
    assert repr(read_journal(path.parent, {})) == repr(([record], {path.name: path.stat().st_size}))


@settings(max_examples=50)
@given(st.lists(st.tuples(st.integers(0, 2), st.booleans())))
def test_a_reader_that_follows_several_writers_gets_each_record_once(tmp_path_factory, turns):
    folder = tmp_path_factory.mktemp("journal")
    writers, records, seen, merged = [JournalWriter(folder) for _ in range(3)], [], [], {}
    for writer, is_read in [*turns, (0, True)]:
        records.append(observation({"x": writer}, {"time": 1.0}))
        writers[writer].append(records[-1:])
        if is_read:
            new, merged = read_journal(folder, merged)
            seen += new
    for writer in writers:
        writer.close()
    assert sorted(seen, key=lambda record: record.time) == records
    assert History(seen + seen[::-1]).records == records


@given(st.integers(0, 4), st.binary() | st.just(b"[" * 5000) | st.just(b'{"type":"plan"}'))
def test_a_damaged_line_costs_no_other(tmp_path_factory, at, damage):
    records = [observation({"x": x}, {"time": 1.0}) for x in range(4)]
    path = written(tmp_path_factory.mktemp("journal"), records)
    lines = path.read_bytes().splitlines()  # the header, then the records
    path.write_bytes(b"\n".join([*lines[:at], damage, *lines[at + 1 :], b""]))
    assert read_journal(path.parent, {})[0] == [r for n, r in enumerate(records, 1) if n != at]
