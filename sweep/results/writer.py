"""Builds `results.h5` in memory, where HDF5 needs no locks and cannot meet a full disk."""

import io
import json
from collections.abc import Iterable

import h5py
import numpy as np

from sweep.config.study import Study
from sweep.results.schema import FORMAT_VERSION
from sweep.stages.pipeline import STAGES
from sweep.storage.task_batches import get_library_versions
from sweep.workflow.context import Context
from sweep.workflow.stage import DatasetValue, FoldResults


def serialize_results(context: Context, folds: list[FoldResults], data_sha256: str) -> bytes:
    """Return the content of `results.h5` from every outer fold's results, with the final model's last."""
    datasets = (dataset for stage in STAGES for dataset in stage.export_datasets(context, folds))
    return serialize_datasets(context.study, datasets, data_sha256)


def serialize_datasets(study: Study, datasets: Iterable[DatasetValue], data_sha256: str) -> bytes:
    """Return an HDF5 file with `datasets` and the root attributes."""
    versions = dict(get_library_versions())
    if study.training.engine != "torch":
        versions.pop("torch", None)
    with h5py.File(content := io.BytesIO(), "w") as file:
        file.attrs.update(
            format_version=FORMAT_VERSION,
            study=json.dumps(study.to_portable_dict()),
            data_sha256=data_sha256,
            versions=json.dumps(versions),
        )
        for dataset in datasets:
            _write_dataset(file, dataset)
    return content.getvalue()


def replace_report_settings(results: bytes, study: Study) -> bytes:
    """Return the content of a `results.h5` with the `[report]` table of `study`. No dataset changes."""
    with h5py.File(content := io.BytesIO(results), "r+") as file:
        file.attrs["study"] = json.dumps(json.loads(file.attrs["study"]) | {"report": study.report.model_dump()})
    return content.getvalue()


def _write_dataset(file: h5py.File, value: DatasetValue) -> None:
    """Each axis is a dimension scale in the root group, created when it is first used."""
    array = np.asarray(value.values)
    if array.dtype.kind == "U":
        array = array.astype(h5py.string_dtype())
    elif array.dtype.kind == "b":  # HDF5 has no boolean type that all readers agree on
        array = array.astype(np.int8)
    dataset = file.create_dataset(value.path, data=array)
    dataset.attrs.update(value.attributes)
    for dimension, axis, length in zip(dataset.dims, value.axes, array.shape, strict=True):
        if axis not in file:
            first_label = 1 if axis == "size" else 0
            file.create_dataset(axis, data=first_label + np.arange(length)).make_scale(axis)
        dimension.attach_scale(file[axis])
        dimension.label = axis
