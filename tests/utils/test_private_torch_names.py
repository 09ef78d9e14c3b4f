"""Private torch names occur in `gatewise/_utils/torch_internals.py` and nowhere else in the package."""

import ast
import re
from pathlib import Path

import pytest
import torch
from torch import nn

import gatewise
from gatewise._utils import torch_internals

PACKAGE = Path(gatewise.__file__).parent
NAMED_TUPLE_METHODS = {"_replace", "_asdict", "_fields", "_make"}
TORCH_OBJECTS = (
    *(nn.GRU(1, 1), torch.ones(1), torch.ops.aten.add.Tensor, torch.autograd.Function),
    *(torch.optim.Optimizer, torch_internals.DispatchMode),
)
# Torch sets the last three only on some instances.
PRIVATE_ATTRIBUTES = {
    name for instance in TORCH_OBJECTS for name in dir(instance) if name.startswith("_") and not name.endswith("__")
} | {"_orig_mod", "_dynamo_marked_constant", "_compiled_call_impl"}
PRIVATE_PATH = re.compile(r"torch(\.\w+)*\._(?!_\w+__$)\w+(\.\w+)*")


def find_private_torch_names(source):
    """Return the private torch modules, functions and attributes that `source` imports, reads or names in a string."""
    nodes = list(ast.walk(ast.parse(source)))
    aliases, paths, attributes = {}, [], []
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            paths += [prefix + alias.name for alias in node.names]
            aliases |= {alias.asname or alias.name: prefix + alias.name for alias in node.names}
    # A class that has no base cannot inherit from torch, so its `self` attributes are its own.
    unrelated_nodes = {
        id(child)
        for node in nodes
        if isinstance(node, ast.ClassDef) and not node.bases
        for child in ast.walk(node)
        if isinstance(child, ast.FunctionDef)
        or (isinstance(child, ast.Attribute) and ast.unparse(child.value) == "self")
    }
    for node in nodes:
        if id(node) in unrelated_nodes:
            continue
        if isinstance(node, ast.Attribute):
            root, _, rest = ast.unparse(node).partition(".")
            paths.append(f"{aliases.get(root, root)}.{rest}")
            attributes.append(node.attr)
        elif isinstance(node, ast.ClassDef) and node.bases:
            attributes += [child.name for child in node.body if isinstance(child, ast.FunctionDef)]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            paths.append(node.value)
            attributes.append(node.value)
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr", "setattr"):
            root, dot, rest = ast.unparse(node.args[0]).partition(".")
            paths.append(f"{aliases.get(root, root)}{dot}{rest}.{getattr(node.args[1], 'value', '')}")
    private_attributes = PRIVATE_ATTRIBUTES.intersection(attributes) - NAMED_TUPLE_METHODS
    return private_attributes | set(filter(PRIVATE_PATH.fullmatch, paths))


@pytest.mark.parametrize(
    "source",
    [
        "import torch._dynamo",
        "from torch.utils._pytree import tree_map",
        "from torch.nn.modules.conv import _ConvNd",
        "torch._foreach_norm(tensors)",
        "torch.compiler._is_exporting_flag",
        "from torch.nn.utils import parametrize as p\np._inject_property(module, name)",
        "getattr(torch.cuda, '_exchange_device')",
        "import_module('torch._decomp')",
        "module._forward_hooks",
        "tensor._version",
        "function._dynamo_marked_constant = True",
        "vars(layer).pop('_flat_weights')",
        "class Layer(nn.Module):\n    def forward(self): return self._parameters",
        "class Layer(nn.Module):\n    def _apply(self): ...",
    ],
)
def test_scanner_reports_private_name(source):
    assert find_private_torch_names(source)


def test_package_has_no_private_torch_name_outside_torch_internals():
    names_by_file = {
        path.relative_to(PACKAGE).as_posix(): names
        for path in PACKAGE.rglob("*.py")
        if "torch" in (source := path.read_text(encoding="utf-8")) or "gatewise" in source
        if (names := find_private_torch_names(source))
    }
    assert names_by_file.pop("_utils/torch_internals.py")
    assert names_by_file == {}
