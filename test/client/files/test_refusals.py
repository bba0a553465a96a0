"""Files and arguments that are wrong."""

import io
import json
import os
import pickle
import random

import copyplan
import ml_dtypes
import numpy as np
import pytest
import safetensors
from samples import raw_file, tensor

GOOD = raw_file({"__metadata__": {"k": "v"}, "a": tensor(0, 8, "I16", [2, 2]), "b": tensor(8, 11)}, bytes(11))
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def npy_with(header):
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header


BAD_FILES = {
    "it is empty": b"",
    "Git LFS pointer": LFS,
    "a pickle": pickle.dumps({}),
    "zip archive": b"PK\3\4" + bytes(40),
    "web page": b"\n<!DOCTYPE html><title>401</title>",
    "full of zeros": bytes(100),
    "neither safetensors nor .npy": b"Entry not found",
    f"cut short.* has {len(GOOD) - 1} bytes and needs {len(GOOD)}": GOOD[:-1],
    "cut short.* has 20 bytes": GOOD[:20],
    "1 bytes after its last tensor": GOOD + b"x",
    "limit is 100,000,000": (100_000_001).to_bytes(8, "little") + b"{",
    "not valid JSON": raw_file(b"{,}"),
    "nested too deeply": raw_file(b'{"a":' + b"[" * 200_000),
    "'a' is there twice": raw_file(b'{"a":1,"a":2}'),
    "'a' and 'b' overlap": raw_file({"a": tensor(0, 4), "b": tensor(3, 8)}, bytes(8)),
    "outside the file": raw_file({"a": tensor(1000, 1004)}, bytes(4)),
    "unused bytes": raw_file({"a": tensor(1, 4)}, bytes(4)),
    "impossible data_offsets": raw_file({"a": tensor(-4, 0)}),
    r"impossible shape \[0, 4": raw_file({"a": tensor(0, 0, shape=[0, 2**62, 2**62])}),
    r"impossible shape \[True": raw_file({"a": tensor(0, 1, shape=[True])}, b"x"),
    "do not fit F32": raw_file({"a": tensor(0, 4, "F32")}, bytes(4)),
    r"unknown dtype '\\x1b'": raw_file({"a": tensor(0, 1, "\x1b")}, b"x"),
    "lacks its dtype": raw_file({"a": []}),
    "metadata is": raw_file({"__metadata__": {"k": 1}}),
    "pickled Python objects": npy(np.array([{}])),
    "cut short.* has 151 bytes": npy(np.zeros(3))[:-1],
    "limit is 10,000": npy_with(b" " * 10_001),
    "header is damaged": npy_with(b"{'descr': ("),
    r"impossible shape \(-1": npy_with(b"{'descr': '<f4', 'fortran_order': False, 'shape': (-1,)}"),
}


@pytest.mark.parametrize("words", BAD_FILES)
def test_a_bad_file_is_named_with_its_fault(tmp_path, words):
    (tmp_path / "file").write_bytes(BAD_FILES[words])
    with pytest.raises(copyplan.BadInputError, match=f"file: .*{words}"):
        copyplan.load(tmp_path / "file", framework="numpy")


def test_damaged_headers_are_judged_as_the_library_judges_them(tmp_path):
    generator = random.Random(0)
    accepted = 0
    for _ in range(600):
        content = bytearray(GOOD)
        content[generator.randrange(len(content) - 11)] = generator.choice(b'0123489 ,:"[]{}-.e\0\xff')
        (tmp_path / "file").write_bytes(content)
        try:
            expected = {name: found["shape"] for name, found in safetensors.deserialize(bytes(content))}
        except safetensors.SafetensorError:
            with pytest.raises(copyplan.BadInputError):
                copyplan.load(tmp_path / "file", framework="numpy")
        else:
            loaded = copyplan.load(tmp_path / "file", framework="numpy")
            assert {name: list(array.shape) for name, array in loaded.items()} == expected
            accepted += 1
    assert accepted > 5


def index(shard, name="a"):
    return {"model.safetensors.index.json": json.dumps({"weight_map": {name: shard}}).encode()}


BAD_FOLDERS = {
    "no .safetensors file": {"pytorch_model.bin": b""},
    "not their index": {"model-00001-of-00002.safetensors": GOOD},
    "'a.safetensors', 'b.safetensors'; name the one": {"a.safetensors": GOOD, "b.safetensors": GOOD},
    "'model.safetensors'; name the one": {**index("x"), "model.safetensors": GOOD},
    "no weight_map": {"model.safetensors.index.json": b"[]"},
    "index.json: it is a Git LFS pointer": {"model.safetensors.index.json": LFS},
    "x: it is a Git LFS pointer": {**index("x"), "x": LFS},
    "'../x' lies outside": index("../x"),
    "'/x' lies outside": index("/x"),
    "not a file's name": index("x\0"),
    "x: it lacks 'c'": {**index("x", "c"), "x": GOOD},
}


@pytest.mark.parametrize("words", BAD_FOLDERS)
def test_a_bad_folder(tmp_path, words):
    for name, content in BAD_FOLDERS[words].items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(copyplan.BadInputError, match=words):
        copyplan.load(tmp_path, framework="numpy")


def test_what_is_not_a_file(tmp_path):
    with pytest.raises(FileNotFoundError):
        copyplan.load(tmp_path / "absent")
    with pytest.raises(FileNotFoundError, match="absent/a.npy"):
        copyplan.save(np.zeros(1), tmp_path / "absent" / "a.npy")
    os.mkfifo(tmp_path / "pipe.npy")
    with pytest.raises(copyplan.BadInputError, match="not a regular file"):
        copyplan.load(tmp_path / "pipe.npy")
    with pytest.raises(copyplan.BadInputError, match="not a regular file"):
        copyplan.save(np.zeros(1), tmp_path / "pipe.npy")


BAD_LOADS = {
    "no tensor 'aa'; did you mean 'a'": {"names": ["aa"]},
    "framework is 'tf'": {"framework": "tf"},
    "where numpy has no arrays": {"device": "cuda:0", "framework": "numpy"},
    "device is 1.5": {"device": 1.5},
    "give no device": {"device": 0, "out": {}},
    "must be a dict": {"out": np.zeros(3)},
    "is int32 of shape .2, 2., and the file has int16": {"out": {"a": np.zeros((2, 2), "int32")}},
    "is uint8 of shape .4,.": {"out": {"b": np.zeros(4, "uint8")}},
    "read-only": {"out": {"b": bytes(3)}},
}


@pytest.mark.parametrize("words", BAD_LOADS)
def test_bad_options(tmp_path, words):
    (tmp_path / "file").write_bytes(GOOD)
    with pytest.raises(copyplan.BadInputError, match=words):
        copyplan.load(tmp_path / "file", **BAD_LOADS[words])


ONE = np.zeros(1)
BAD_SAVES = {
    "dtype complex128": ({"a": np.zeros(1, complex)}, "a.safetensors", {}),
    r"state\['step'\] is a int": ({"step": 3}, "a.safetensors", {}),
    "no nested": ({"a": {"b": ONE}}, "a.safetensors", {}),
    "the key 1": ({1: ONE}, "a.safetensors", {}),
    "cannot be named": ({"__metadata__": ONE}, "a.safetensors", {}),
    "only text as keys and values": ({}, "a.safetensors", {"metadata": {"step": 3}}),
    "neither text nor JSON": ({}, "folder", {"metadata": {"step": ONE}, "shard_size": 5}),
    "shards need a folder": ({}, "a.safetensors", {"shard_size": 5}),
    "shard_size: ": ({}, "folder", {"shard_size": "big"}),
    "name it .safetensors": ({}, "a.pt", {}),
    "needs a dict": (ONE, "a.safetensors", {}),
    "Python objects": (np.array([{}]), "a.npy", {}),
    "cannot name the dtype bfloat16": (np.zeros(1, ml_dtypes.bfloat16), "a.npy", {}),
    "cannot name the dtype float8_e5m2": (np.zeros(1, ml_dtypes.float8_e5m2), "a.npy", {}),
}


@pytest.mark.parametrize("words", BAD_SAVES)
def test_a_refused_save_writes_nothing(tmp_path, words):
    state, name, options = BAD_SAVES[words]
    with pytest.raises(copyplan.BadInputError, match=words):
        copyplan.save(state, tmp_path / name, **options)
    assert not os.listdir(tmp_path)
