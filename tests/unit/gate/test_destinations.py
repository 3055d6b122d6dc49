"""Where a check's reports and baseline go."""

import stat

import pytest

from leakhunt.errors import LeakhuntError
from leakhunt.gate import destinations


def test_a_new_file_gets_its_folders_and_is_private(tmp_path):
    path = tmp_path / "out" / "reports" / "junit.xml"
    destinations.prepare(path)
    destinations.write(path, "new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", 0o600)
    assert list(path.parent.iterdir()) == [path]


def test_a_file_keeps_its_mode_and_the_links_to_it(tmp_path):
    (path := tmp_path / "known.json").write_text("old")
    path.chmod(0o644)
    (link := tmp_path / "link").symlink_to(path)
    destinations.write(link, "new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode), link.is_symlink()) == ("new", 0o644, True)


@pytest.mark.parametrize("name", [".", "x" * 300, "dangling", "loop"], ids=["folder", "long", "dangling", "loop"])
def test_what_cannot_be_written_is_refused_before_the_work(tmp_path, name):
    (tmp_path / "dangling").symlink_to(tmp_path / "missing" / "report")
    (tmp_path / "loop").symlink_to(tmp_path / "loop")
    with pytest.raises(LeakhuntError, match=r"Cannot write|There is no folder"):
        destinations.prepare(tmp_path / name)
