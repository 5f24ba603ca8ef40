"""`./dev gpu-status`, in a copy of the files that it reads."""

import shutil
import subprocess

from program import ROOT


def test_only_a_pass_of_these_very_sources_counts(tmp_path):
    for folder in ("scripts", "cmake", "trainer"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "dev", tmp_path)
    (tmp_path / "bench").mkdir()

    def status(verdict=None):
        if verdict:
            text = f"sources: {sources}card: a card\nverdict: {verdict}\n"
            (tmp_path / "bench/gpu-record.txt").write_text(text)
        done = subprocess.run([tmp_path / "dev", "gpu-status"], capture_output=True, text=True)
        return done.returncode, done.stdout

    sources = subprocess.check_output(
        ["bash", "-c", "source scripts/gpu.sh; cuda_sources_hash"], cwd=tmp_path, text=True
    )
    assert status()[0] == status("failed")[0] == status("trial without a GPU")[0] == 1
    assert status("passed") == (0, "gpu: the CUDA back end passed on a card\n")
    with (tmp_path / "trainer/glm/family_math.inc").open("a") as source:
        source.write("\n")
    code, text = status()
    assert code == 1 and "have changed" in text
