"""Writes valid inputs for each fuzz target to start from: seeds.py FOLDER PROGRAM."""

import gzip
import io
import subprocess
import sys
import tempfile
from pathlib import Path

import msgpack
import numpy as np
import zarr
from numcodecs import Zstd

FORMATS = Path(__file__).resolve().parents[1] / "formats"
SEPARATOR = b"@@@@"
TABLE = 'Title\n\na,b,c,y\n1.5,"x,\n""z""",True,2\n"1,234.5",\xe9,no,NA\n3,w,false,1\n4,w,true,5\n'
SPIKES = b"time,unit\n0.1,1\n0.9,b\n1.7,1\n2.5,b\n"
# A gzip stream whose fault leaves ISA-L with more input than it was given.
OVERRUN_GZIP = bytes.fromhex(
    "1f8b08001351376b02ff1d8c310a80301004a7d557042c25620c36f98da0858d22f87e754cb1dcecdeb2efd3113838"
    "b9d968e949fa8b9d955239d73b30cb498e4c36b3dd965145d3c6acb8b2a8c0bf8d22f87e754cb1dc456000000600"
)


def texts(text):
    plain = [text.encode(), text.replace("\n", "\r").encode("cp1252"), text.encode("utf-16")]
    return [*plain, gzip.compress(plain[2]), Zstd().encode(plain[0])]


def npy_file(array):
    np.save(out := io.BytesIO(), array)
    return out.getvalue()


def npy_files():
    for dtype, order in [("<f4", "C"), (">i2", "F"), ("?", "C")]:
        yield npy_file(np.ones((4, 2, 2), dtype, order))


def recordings():
    yield SPIKES
    yield SEPARATOR.join([SPIKES, b"start,end\n0,3\n", b"t,v\n0,1\n3,2\n"])
    texts = [b"dat_path = 'a.bin'\nsample_rate = 10.\n", b"cluster_id\tgroup\n0\tgood\n1\tmua\n"]
    yield SEPARATOR.join([*texts, npy_file(np.array([1, 9, 25])), npy_file(np.array([0, 1, 0]))])


def zarr_arrays(folder):
    times = {"compressors": None, "attributes": {"units": "hours since 1900-1-1 6:00:00.5 -6:00"}}
    for i, options in enumerate(
        [{"zarr_format": 2}, {}, {"shards": (4, 2)}, {"compressors": None}, times]
    ):
        path = folder / str(i)
        zarr.create_array(path, data=np.ones((4, 2), "f4"), chunks=(2, 2), **options)
        names = [".zarray", "0.0"] if i == 0 else ["zarr.json", "c/0/0"]
        yield SEPARATOR.join((path / name).read_bytes() for name in names)


def models(folder, program):
    (folder / "t.csv").write_text(
        "a,b,y\n" + "".join(f"{i},{'uv'[i % 2]},{i % 3}\n" for i in range(9))
    )
    (folder / "s.csv").write_bytes(SPIKES)
    for flags in [
        "t.csv --target y --family tweedie --robust",
        "t.csv --target y --family multinomial",
        "t.csv --formula y~a|b --cluster b",
        "t.csv --formula y~s(a,k=4)+b --std-errors",
        "s.csv --spikes --bin 0.1s --history 0.5s --alpha 1",
    ]:
        command = [program, "fit", *flags.split(), "--quiet", "-o", "m.json"]
        subprocess.run(command, cwd=folder, check=True, stderr=subprocess.DEVNULL)
        yield (folder / "m.json").read_bytes()


def checkpoints(folder, program):
    """Without their digests. The fits stop early, and so leave them."""
    for flags in [
        "--family poisson",
        "--family poisson --solver lbfgs",
        "--family poisson --alpha 0.01 --l1-ratio 1",
        "--family negative-binomial",
        "--family multinomial --alpha 0.01",
    ]:
        job = ["fit", FORMATS / "claims.csv", "--target", "n", *flags.split(), "--max-passes", "2"]
        job += ["--threads", "1", "--device", "cpu", "--checkpoint", "state", "-o", "m.json"]
        subprocess.run([program, *job], cwd=folder, capture_output=True)
        yield (folder / "state").read_bytes()[:-16]
        (folder / "state").unlink()
    for name in ("1", "svrg-1", "2"):
        yield (FORMATS / f"checkpoint-{name}").read_bytes()[:-16]


def messages():
    def header(kind, **fields):
        return msgpack.packb({"version": 1, "type": kind} | fields)

    tag = {"run": "r", "lease": 1, "seconds": 0.5}
    x = {"name": "x", "dtype": "float64", "row_shape": [1]}
    rows = {"batch": 0, "first_row": 0, "rows": 1}
    manifest = {
        "format": "csv",
        "schema": [x],
        "files": [{"path": "t", "rows": 1}],
        "batch_rows": 1,
    }
    manifest["inputs"] = [{"name": "a", "role": "feature", "kind": "number", "levels": []}]
    yield header("hello", name="p", workers=2)
    yield header("job", run="r", dataset={"paths": ["t"]}, manifest=manifest, prefetch=2)
    yield header("leases", leases=[{"id": 1, "task": "batch"} | rows])
    yield header("manifest", **tag, **manifest)
    yield header("index", **tag, segments=[{"bytes": 2, "lines": 1, "rows": 1}], begin=0)
    one, place = np.ones(1).tobytes(), np.zeros(1, "i4").tobytes()
    for layout, frames, packing in [
        ("dense", [Zstd().encode(one)], {"compression": "zstd", "sizes": [8]}),
        ("csr", [one, place, np.arange(2).tobytes()], {}),
    ]:
        fields = {"slice": rows, "schema": [x | {"layout": layout}], "blocks": [1]} | packing
        yield SEPARATOR.join([header("batch", **tag, **fields), *frames])
    answer = header("failure", **tag, fault="run", message="m")
    yield SEPARATOR.join([b"", msgpack.packb({"frames": [1], "sizes": [len(answer)]}), answer])


def queries():
    column = {"target": 0, "coding": [0, 1], "measure": "steering", "shape": 1.5, "pair": False}
    gradient, hessian = column | {"terms": "gradient"}, column | {"terms": "hessian"}
    query = {"family": "poisson", "link": "log", "shape": 1.5, "device": "cpu", "classes": []}
    query |= {"codings": [[0, 1]], "groups": [], "columns": [column | {"terms": "diagonal"}]}
    folds = {"kind": "random", "count": 2, "seed": 1, "grain": 1, "groups": [], "group_folds": []}
    for change in [
        {},
        {"folds": folds, "columns": [hessian | {"fold": 1, "alone": True}, gradient]},
        {
            "sparsity": {"entries": 1, "random": False, "memory": True, "difference": True},
            "columns": [gradient, gradient],
        },
        {
            "family": "multinomial",
            "classes": [0, 1, 2],
            "groups": [{"first": 0, "classes": 2, "pairs": True, "measure": "steering"}],
            "columns": [hessian, hessian, hessian | {"pair": True}],
        },
    ]:
        yield msgpack.packb(query | change)


def main(out, program):
    with tempfile.TemporaryDirectory() as folder:
        seeds = {
            "csv": [*texts(TABLE), TABLE.replace(",", ";").replace(".", ",").encode()],
            "libsvm": [
                *texts("# note\n+1 qid:1 3:1.5 1:-2e3\n\n0\n-1\t2:nan # end\n"),
                b"1" + b" 12:0.25 3:7.5" * 9,
                OVERRUN_GZIP,
            ],
            "npy": npy_files(),
            "zarr": zarr_arrays(Path(folder)),
            "spikes": recordings(),
            "model": models(Path(folder), program),
            "wire": messages(),
            "query": queries(),
            "formula": [
                b"log1p(y) ~ (a + g + `h`)^2 - g:h + offset(sqrt(a)) + I(-a^2 / 1e-3 >= b & !h)",
                b"y ~ 0 + C(g, base='u', min_count=2) / bs(a, df=5) + poly(b, 2):h",
                b"y ~ s(a, k=4, by=g) + te(a, b, k=3, period=0) + re(h) + hash(g:b, bits=3)",
                b'I(g == "u") ~ . * cut(a, [-Inf, 2, 9]) - 1',
            ],
            "checkpoint": checkpoints(Path(folder), program),
            "search": [path.read_bytes() for path in sorted(FORMATS.glob("search-*"))],
            "flags": [
                b"tcp://[::1]:5555@@@@--grid=alpha=1e-5..1:log:8@@@@--grid=l1-ratio=0,1@@@@--bin=2ms",
                b"ipc://a@@@@--bounds=a=..0@@@@--penalty-factor=b=2@@@@--output-penalties=y=1,0",
                b"@@@@--trials=3@@@@--grid=step=0.1..1@@@@--batch-bytes=8MiB@@@@--seed=1e3",
            ],
            "aws": texts("[profile lab]\nexpiration: 2030-01-31 12:00:00.5Z\ns3 =\n  a = b\n[x]\n"),
            "url": [b"s3://b/k/./@@@@../k/a", b"https://[::1]:8/a%2e/b?q=1#f@@@@c d/%2e%2e;x"],
        }
        for target, inputs in seeds.items():
            (out / target).mkdir(parents=True, exist_ok=True)
            for i, content in enumerate(inputs):
                (out / target / f"seed-{i}").write_bytes(content)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]).resolve())
