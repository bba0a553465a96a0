"""From a path to filled arrays. Every header is checked before any memory is taken."""

import contextlib
import difflib
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .._adapters import Adapter, adapter_for, narrowing, note_write, numpy_dtype, view_of
from .._allocation import dtype_of
from .._errors import BadInputError
from .._layout import check_writable
from .._movers import Movers
from .._view import View
from . import npy_format, rearranging, safetensors_format, shards
from .pieces import Jobs, Piece, host_steps
from .progress import Progress
from .stored import Entry, Path, StoredFile, brief, path_text, short_list

Sources = dict[StoredFile, list[Entry]]

# An open shard can be read to its end even if a save removes it. But descriptors are limited, often to 1,024,
# so any further shards are closed after their headers, and opened again in their turn.
_MOST_OPEN_SHARDS = 128


def _open(path: Path) -> StoredFile:
    text = path_text(path)
    return StoredFile(shards.model_in(text) if os.path.isdir(text) else text)


def read_metadata(path: Path) -> dict[str, Any]:
    """The metadata of a safetensors file, or of an index of shards or its folder. It reads no tensor."""
    with _open(path) as file:
        if file.start.startswith(npy_format.MAGIC):
            return {}
        if shards.is_index(file.path):
            return shards.read_index(file).metadata
        return safetensors_format.read_header(file)[1]


def load(
    movers: Movers,
    path: Path,
    device: object,
    names: Iterable[str] | None,
    framework: str | None,
    out: Any,
    show_progress: bool | None,
) -> Any:
    if out is not None and any(option is not None for option in (device, names, framework)):
        raise BadInputError(
            "`out` decides what is loaded and where: give no device, names or framework with it"
        )
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(_open(path))
        is_npy = file.start.startswith(npy_format.MAGIC)
        if is_npy and (names is not None or isinstance(out, Mapping)):
            raise file.error("it holds one array, which has no name")
        if is_npy:
            order, sources = [""], {file: [npy_format.read_header(file)]}
        elif out is None or isinstance(out, Mapping):
            order, sources = _tensors_in(file, names, out, stack)
        else:
            raise file.error(f"it holds named tensors, so `out` must be a dict, not a {type(out).__name__}")
        total = sum(entry.nbytes for entries in sources.values() for entry in entries)
        with Progress("Loading", path_text(path), total, show_progress) as progress:
            if out is not None:
                _fill_given(movers, sources, {"": out} if is_npy else out, progress)
                return out
            if device is None:
                device = "cpu" if framework == "numpy" else "cuda"
            target = adapter_for(device, framework=framework)
            with target.current():
                arrays = _fill_new(movers, sources, target, progress)
    return arrays[""] if is_npy else {name: arrays[name] for name in order}


def _without_tied(out: Mapping[str, Any], present: Mapping[str, object]) -> list[str]:
    """Checkpoints hold tied weights under only one of their names, and filling that one fills the others."""
    if all(name in present for name in out):
        return list(out)
    views = {name: view_of(array, f"out[{brief(name)}]") for name, array in out.items()}
    places = {name: (v.memory, v.offset, v.shape, v.strides, v.dtype) for name, v in views.items()}
    filled = {place for name, place in places.items() if name in present}
    return [name for name in out if name in present or places[name] not in filled]


def _chosen(
    file: StoredFile,
    present: Mapping[str, object],
    names: Iterable[str] | None,
    out: Mapping[str, Any] | None,
) -> list[str]:
    if out is not None:
        names = _without_tied(out, present)
    if names is None:
        return list(present)
    chosen = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    if missing := [name for name in chosen if name not in present]:
        near = difflib.get_close_matches(str(missing[0]), present, 1) if len(present) < 10_000 else []
        raise file.error(
            f"it has no tensor {short_list(missing)}" + (f"; did you mean {brief(near[0])}?" if near else "")
        )
    return chosen


def _tensors_in(
    file: StoredFile, names: Iterable[str] | None, out: Mapping[str, Any] | None, stack: contextlib.ExitStack
) -> tuple[list[str], Sources]:
    """The names in order, and each file with what is wanted of it. Other shards are not opened."""
    if not shards.is_index(file.path):
        entries = safetensors_format.read_header(file)[0]
        order = _chosen(file, entries, names, out)
        return order, {file: [entries[name] for name in order]}
    paths = shards.read_index(file).paths
    order = _chosen(file, paths, names, out)
    wanted: dict[str, list[str]] = {}
    for name in order:
        wanted.setdefault(paths[name], []).append(name)
    if missing := [os.path.basename(path) for path in wanted if not os.path.exists(path)]:
        file.require_in_place()
        raise file.error(f"the folder lacks {short_list(missing)}, as after an unfinished download")
    sources = {}
    for path, its_names in wanted.items():
        shard = stack.enter_context(StoredFile(path))
        entries = safetensors_format.read_header(shard)[0]
        if missing := [name for name in its_names if name not in entries]:
            raise shard.error(f"it lacks {short_list(missing)}, which the index says that it has")
        sources[shard] = [entries[name] for name in its_names]
        if len(sources) > _MOST_OPEN_SHARDS:
            shard.close()
    # If another folder has taken this one's place, some of the shards may be that one's.
    file.require_in_place()
    return order, sources


def _each_open(sources: Sources) -> Iterator[tuple[StoredFile, list[Entry]]]:
    for source, entries in sources.items():
        with source.reopened() as file:
            yield file, entries
            file.require_unchanged()


def _fill_new(movers: Movers, sources: Sources, target: Adapter, progress: Progress) -> dict[str, Any]:
    examples = {entry.dtype: entry for entries in sources.values() for entry in entries}
    dtypes = {dtype: target.dtype(entry.native_dtype, entry.role) for dtype, entry in examples.items()}
    arrays = {}
    for file, entries in _each_open(sources):
        entries.sort(key=lambda entry: entry.offset)
        jobs = Jobs(movers, uploads=True, exclusive=True)
        pieces: list[Piece] = []
        specs = [(entry.shape, dtypes[entry.dtype], entry.fortran_order, entry.nbytes) for entry in entries]
        for entry, array in zip(entries, target.empty_each(specs), strict=True):
            memory = target.device_memory(array)
            if memory and pieces:  # All share the first one's stream, so they need no closer look.
                pieces.append(Piece(entry.offset, memory, 0, entry.nbytes))
            elif entry.nbytes:
                pieces = _place(movers, file, entry, view_of(array, "the new array"), jobs, progress)
            arrays[entry.name] = _own_upload(target, array, file, entry) if memory is None else array
        jobs.run(file.fileno(), file.path, progress)
    return arrays


def _own_upload(target: Adapter, host: Any, file: StoredFile, entry: Entry) -> Any:
    array = target.own_upload([host])[0]
    if fault := narrowing(host, array):
        raise file.error(f"{entry.role} {fault}, or load it with framework='numpy'")
    return array


def _fill_given(movers: Movers, sources: Sources, out: Mapping[str, Any], progress: Progress) -> None:
    views = {
        entry.name: _checked_view(entry, out[entry.name]) for entries in sources.values() for entry in entries
    }
    for file, entries in _each_open(sources):
        jobs = Jobs(movers, uploads=True)
        for entry in entries:
            if entry.nbytes:
                _place(movers, file, entry, views[entry.name], jobs, progress)
                note_write(views[entry.name], views[entry.name].stream)
        jobs.run(file.fileno(), file.path, progress)


def _checked_view(entry: Entry, array: object) -> View:
    role = f"out[{brief(entry.name)}]" if entry.name else "out"
    view = view_of(array, role)
    check_writable(view, role)
    dtype = dtype_of(array, view)
    both_are_names = isinstance(dtype, str) and isinstance(entry.dtype, str)
    wanted = entry.dtype if both_are_names else numpy_dtype(entry.native_dtype, entry.role)
    if str(dtype) != str(wanted) or view.shape != entry.shape:
        raise BadInputError(
            f"{role} is {dtype} of shape {view.shape}, and the file has {wanted} of {entry.shape}"
        )
    if view.mask is not None and view.nbytes:
        raise BadInputError(f"{role} has gaps between its fields, which would be overwritten")
    return view


def _place(
    movers: Movers, file: StoredFile, entry: Entry, view: View, jobs: Jobs, progress: Progress
) -> list[Piece]:
    """Fills the array now, or adds it to a job, whose pieces it then returns."""
    if entry.is_swapped or not view.is_dense(entry.fortran_order):
        rearranging.read(movers, file, entry, view, progress, jobs.exclusive)
    elif view.side != "host":
        return jobs.add(view, entry.offset)
    else:
        for memory, offset in host_steps(view, entry.offset, progress):
            file.fill(memory, offset)
    return []
