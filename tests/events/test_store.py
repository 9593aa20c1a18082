import os

import pytest

from support.logs import HEADER, frame, save
from wakeline.events.errors import UsageError
from wakeline.events.store import Store, log_in, project_key, session_key


@pytest.mark.parametrize(
    ("cwd", "key"),
    [
        ("/app/demo", "--app-demo--"),
        ("/", "--root--"),
        (None, "_no-cwd"),
        ("/a b/\u00e9\U0001f600", "--a~0020b-~00E9~D83D~DE00--"),
        ("/" + "x" * 300, "--" + "x" * 251 + "--"),
    ],
)
def test_project_keys_are_those_of_dsh(cwd, key):
    assert project_key(cwd) == key


def test_an_id_cannot_leave_its_folder():
    assert (session_key(".."), session_key("../x")) == ("~002E~002E", "..~002Fx")


def test_the_highest_version_in_a_folder_is_the_log(tmp_path):
    for name in ("session.jsonl.zstd", "session.v4.jsonl.zstd", "session.v10.jsonl.zstd", "x"):
        save(tmp_path, b"", name=name)
    assert log_in(tmp_path).name == "session.v10.jsonl.zstd"


def test_a_session_is_found_by_id_part_path_or_last(tmp_path):
    paths = {
        id: save(tmp_path / "p" / id, frame(HEADER | {"id": id})) for id in ("ab", "abc", "xy")
    }
    os.utime(paths["abc"], (2**32, 2**32))
    store = Store(tmp_path)
    assert store.find("ab") == paths["ab"]
    assert store.find("y") == store.find(str(paths["xy"].parent)) == paths["xy"]
    assert store.find("last") == store.find(str(paths["abc"])) == paths["abc"]
    with pytest.raises(UsageError, match="matches 2 sessions"):
        store.find("a")
    for unknown in ("zz", ""):
        with pytest.raises(UsageError, match="no session"):
            store.find(unknown)


def test_a_root_may_be_well_above_a_store(tmp_path):
    log = save(tmp_path / "backup/dsh/0.2/laptop/sessions/--app--/s1", frame(HEADER))
    assert list(Store(tmp_path).logs()) == [log]
