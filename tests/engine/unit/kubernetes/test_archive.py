import hashlib
import io
import random
import tarfile

import pytest

from tiercel.errors import EvidenceError
from tiercel.kubernetes import outbox


@pytest.fixture
def packed(tmp_path):
    (tmp_path / "run/logs").mkdir(parents=True)
    (tmp_path / "run/logs/é.log").write_bytes(random.Random(1).randbytes(3000))
    (tmp_path / "run/link").symlink_to("logs/é.log")
    outbox.pack(tmp_path / "run", ["logs/é.log", "link"], tmp_path / "archive")
    return tmp_path / "archive"


def test_plain_files_arrive_also_after_what_an_interpreter_printed(packed, tmp_path):
    packed.write_bytes(b"a banner from sitecustomize" + packed.read_bytes())

    outbox.unpack(packed, tmp_path / "out")

    assert (tmp_path / "out/logs/é.log").read_bytes() == (tmp_path / "run/logs/é.log").read_bytes()
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["logs"]


def test_no_cut_or_changed_byte_goes_unnoticed(packed, tmp_path):
    whole = packed.read_bytes()
    for place in [*range(100), *random.Random(2).sample(range(len(whole)), 100), len(whole) - 1]:
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]):
            packed.write_bytes(damaged)
            with pytest.raises(EvidenceError):
                outbox.unpack(packed, tmp_path / "out")
            assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("../beside", tarfile.REGTYPE),
        ("a/../../beside", tarfile.REGTYPE),
        ("{tmp}/beside", tarfile.REGTYPE),
        ("first", tarfile.REGTYPE),
        ("link", tarfile.SYMTYPE),
        ("link", tarfile.LNKTYPE),
        ("pipe", tarfile.FIFOTYPE),
    ],
)
def test_an_archive_that_is_more_than_plain_files_in_its_folder_leaves_nothing(tmp_path, name, kind):
    member = tarfile.TarInfo(name.format(tmp=tmp_path))
    member.type, member.linkname = kind, str(tmp_path)
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as tar:
        tar.addfile(tarfile.TarInfo("first"))
        tar.addfile(member)
    body = buffer.getvalue()
    header = f"\ntiercel-parcel 1 {len(body)} {hashlib.sha256(body).hexdigest()}\n"
    (tmp_path / "archive").write_bytes(header.encode() + body)

    with pytest.raises(EvidenceError):
        outbox.unpack(tmp_path / "archive", tmp_path / "out")

    assert [path.name for path in tmp_path.iterdir()] == ["archive"]


def test_an_archive_over_the_limit_is_refused(packed, tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "MOST_BYTES", 2999)

    with pytest.raises(EvidenceError, match="over the limit"):
        outbox.unpack(packed, tmp_path / "out")
