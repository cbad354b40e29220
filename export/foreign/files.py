"""Telling what kind of file an owner has given, and reading it. Nothing is ever unpickled."""

import zipfile
from pathlib import Path

import onnx
from onnx import external_data_helper
from torch import nn

from ...inference.runtime import torchscript
from ...schemas.errors import AcsriskError, gist
from .programs import program_to_onnx, read_program

_PICKLE_START = b"\x80"
FROM_TORCH = (
    "Load it into your model in Python, then export that with "
    'torch.onnx.export(model.eval(), (x,), "model.onnx"), or call '
    "acsrisk.pack(model, spec, data, into)."
)
FROM_OTHERS = (
    "Export it to ONNX: skl2onnx.to_onnx(model, X[:1]) for scikit-learn, "
    "onnxmltools.convert_lightgbm or convert_xgboost, or CatBoost's "
    'save_model("model.onnx", format="onnx").'
)
_TORCH_SUFFIXES = (".pt", ".pth", ".ckpt", ".bin", ".safetensors")


def read_weights(path: Path) -> onnx.ModelProto | nn.Module:
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                return _from_archive(path, archive)
        if path.suffix.casefold() == ".onnx":
            return _read_onnx(path)
        raise _not_a_graph(path)
    except OSError, AcsriskError:
        raise
    except Exception as error:  # Each parser has errors of its own.
        raise AcsriskError(f"{path} is damaged, or cannot be converted: {gist(error)}") from error


def _from_archive(path: Path, archive: zipfile.ZipFile) -> onnx.ModelProto | nn.Module:
    members = {name.partition("/")[2] for name in archive.namelist()}
    if "archive_format" in members:
        return program_to_onnx(read_program(archive))
    if "constants.pkl" in members:
        return torchscript.load(path.read_bytes())
    if "data.pkl" in members:
        raise _only_parameters(path)
    raise _not_a_graph(path)


def _only_parameters(path: Path) -> AcsriskError:
    return AcsriskError(
        f"{path} is a state_dict, checkpoint or pickled module: it has the parameters, but not "
        f"the network's code. {FROM_TORCH}"
    )


def _not_a_graph(path: Path) -> AcsriskError:
    with path.open("rb") as file:
        start = file.read(2)
    if start == b"PK":
        return AcsriskError(f"{path} is cut short, or is an archive of something else.")
    if path.suffix.casefold() in _TORCH_SUFFIXES:
        return _only_parameters(path)
    is_pickle = start.startswith(_PICKLE_START)
    kind = "a pickle, which is never loaded" if is_pickle else "not ONNX, .pt2 or TorchScript"
    return AcsriskError(f"{path} is {kind}. {FROM_OTHERS}")


def _read_onnx(path: Path) -> onnx.ModelProto:
    model = onnx.load(path, load_external_data=False)
    if not model.graph.node:
        raise AcsriskError(f"{path} holds no graph.")
    for tensor in filter(external_data_helper.uses_external_data, model.graph.initializer):
        name = external_data_helper.ExternalDataInfo(tensor).location
        if not (path.parent / name).exists():
            raise AcsriskError(
                f"{path} keeps its parameters in {name}, which is missing. Put that file beside "
                f'it, or export one file: torch.onnx.export(model, (x,), "{path.name}", '
                "external_data=False)."
            )
    onnx.load_external_data_for_model(model, str(path.parent))
    return model
