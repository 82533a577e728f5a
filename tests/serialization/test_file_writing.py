"""`save` replaces a regular file atomically, and nothing else."""

import os
import stat

import pytest

import polyreg

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


def test_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "model.json"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match=r"No space.*model\.json"):
        polyreg.save(polyreg.PolynomialRidge(), path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("model.json", "old")]


@posix_only
def test_named_pipe_stays_in_place(tmp_path):
    path = tmp_path / "pipe"
    os.mkfifo(path)
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        polyreg.save(polyreg.PolynomialRidge(alpha=3), path)
        (tmp_path / "model.json").write_bytes(reader.read())
    assert path.is_fifo()
    assert polyreg.load(tmp_path / "model.json").alpha == 3


@posix_only
def test_symbolic_link_and_permissions_are_kept(tmp_path):
    target_path = tmp_path / "model.json"
    target_path.write_text("old")
    target_path.chmod(0o660)
    link_path = tmp_path / "link.json"
    link_path.symlink_to(target_path)
    polyreg.save(polyreg.PolynomialRidge(alpha=3), link_path)
    assert link_path.is_symlink()
    assert stat.S_IMODE(target_path.stat().st_mode) == 0o660
    assert polyreg.load(target_path).alpha == 3


def test_invalid_arguments(tmp_path):
    with pytest.raises(TypeError, match="takes a polyreg model, not a str"):
        polyreg.save("model.json", polyreg.PolynomialRidge())
    with pytest.raises(FileNotFoundError, match=r"model\.json"):
        polyreg.save(polyreg.PolynomialRidge(), tmp_path / "missing" / "model.json")
    with pytest.raises((IsADirectoryError, PermissionError)):
        polyreg.save(polyreg.PolynomialRidge(), tmp_path)
