"""The file format of `model.h5`: a JSON description and named arrays, verified when they are read."""

import hashlib
import io
import json
import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sweep.data.cohort import Variable
from sweep.errors import InputError, require_known_format
from sweep.model.performance import ModelPerformance
from sweep.model.posterior import RiskPosterior
from sweep.model.profiles import Profile
from sweep.preprocessing.conditional import ConditionalSampler
from sweep.preprocessing.encoder import Encoder
from sweep.records import from_dict, record, stored, to_dict

if TYPE_CHECKING:
    import h5py

FORMAT_VERSION = 2
FLETCHER32_BYTES = 4
ARRAY_REFERENCE = "$dataset"  # the only key of a JSON object that stands for an array of the description


@record
class ModelDescription:
    """Everything in a model except its network weights. See `Model` for the fields that it shares.

    Attributes:
        study: The study's settings, without those of the machine that it ran on.
        hidden: The width of each hidden layer.
        calibration: Intercept and slope, applied to the ensemble's log odds.
    """

    study: dict[str, Any] = stored("study")
    variables: tuple[Variable, ...] = stored("variables")
    profiles: tuple[Profile, ...] = stored("profiles")
    encoder: Encoder = stored("encoding")
    hidden: tuple[int, ...] = stored("hidden")
    calibration: tuple[float, float] = stored("calibration")
    weight_decay: float = stored("weight_decay")
    row_count: int = stored("n_rows")
    event_rate: float = stored("event_rate")
    reliability_threshold: float | None = stored("reliability_threshold", default=None)
    negative_values: tuple[str, ...] = stored("negative_values", default=())
    test_performance: ModelPerformance | None = stored("test_performance", default=None)
    sampler: ConditionalSampler | None = stored("sampler", default=None)
    posterior: RiskPosterior | None = stored("posterior", default=None)


def serialize_model(description: ModelDescription, arrays: Mapping[str, np.ndarray]) -> bytes:
    """Return the content of a `model.h5` that holds `description` and one dataset for each of `arrays`."""
    import h5py

    datasets = dict(arrays)

    def store_array(array: np.ndarray) -> dict[str, str]:
        name = f"array_{len(datasets) - len(arrays)}"
        datasets[name] = array
        return {ARRAY_REFERENCE: name}

    # The description is a byte array because HDF5 has no checksum for variable-length strings.
    datasets["description"] = np.frombuffer(json.dumps(to_dict(description), default=store_array).encode(), np.uint8)
    content = io.BytesIO()
    with h5py.File(content, "w", libver=("v110", "v110")) as file:  # this layout has checksums on its metadata
        file.attrs.update(format="sweep model", format_version=FORMAT_VERSION, sha256=_hash_datasets(datasets))
        for name, array in datasets.items():
            file.create_dataset(name, data=array, fletcher32=array.size > 0)
    return content.getvalue()


def read_model_file(path: Path) -> tuple[ModelDescription, dict[str, np.ndarray]]:
    """Return the description and the arrays of a `model.h5` of any format version.

    Raises InputError if the file is corrupt, is not a model, or has a newer format version.
    """
    import h5py

    content = io.BytesIO(path.read_bytes())
    try:
        with h5py.File(content, "r") as file:
            version = int(file.attrs["format_version"])
            require_known_format(path, version, FORMAT_VERSION)
            if "description" not in file or "weights" not in file:
                raise KeyError("a required dataset is absent")
            if version == 1:
                datasets = {name: _read_format_1_dataset(file[name]) for name in file}
            else:
                datasets = {name: file[name][...] for name in file}
                if file.attrs["sha256"] != _hash_datasets(datasets):
                    raise ValueError("the checksum does not match")
        fields = json.loads(datasets.pop("description").tobytes(), object_hook=partial(_resolve_array, datasets))
        description = from_dict(ModelDescription, fields)
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, OverflowError) as error:
        raise InputError(
            f"{path} is not a model written by sweep, or it is corrupt. Restore it from a copy, or with `sweep run`."
        ) from error
    return description, datasets


def _resolve_array(datasets: dict[str, np.ndarray], fields: dict[str, Any]) -> Any:
    """Return the dataset that the JSON object `fields` refers to, or else `fields`."""
    name = fields.get(ARRAY_REFERENCE)
    return datasets.pop(name) if isinstance(name, str) else fields


def _hash_datasets(datasets: Mapping[str, np.ndarray]) -> np.bytes_:
    """Return the SHA-256 hex digest of the names, types, shapes and bytes of `datasets`, as a fixed-length string."""
    digest = hashlib.sha256()
    for name, array in sorted(datasets.items()):
        digest.update(json.dumps([name, array.dtype.str, array.shape]).encode())
        digest.update(array.tobytes())
    return np.bytes_(digest.hexdigest())


def _read_format_1_dataset(dataset: h5py.Dataset) -> np.ndarray:
    """Read a dataset of format 1, whose metadata has no checksum. Raises ValueError if it is corrupt."""
    expected_offsets = [tuple(axis.start for axis in chunk) for chunk in dataset.iter_chunks()]
    expected_size = math.prod(dataset.chunks) * dataset.dtype.itemsize + FLETCHER32_BYTES
    index: list[Any] = []
    dataset.id.chunk_iter(index.append)
    # HDF5 crashes on reading a chunk whose size in the index is zero, so the index is verified first.
    if not dataset.fletcher32 or [(entry.chunk_offset, entry.size) for entry in index] != [
        (offset, expected_size) for offset in expected_offsets
    ]:
        raise ValueError(f"the chunk index of {dataset.name} is corrupt")
    array = dataset[...]
    if not all(array[chunk].any() for chunk in dataset.iter_chunks()):  # an all-zero chunk passes Fletcher-32
        raise ValueError(f"{dataset.name} has a zeroed chunk")
    return array
