"""Rewriting an ONNX transformer's linear layers to multiply in 8 bits.

Weights get a scale per output channel, and activations one per token. ONNX Runtime's own quantiser
takes one scale for the whole batch, which is less accurate, and makes a patch's features depend on
the patches beside it.
"""

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

RUNTIME_OPERATORS = "com.microsoft"
TINY = np.float32(1e-12)


def quantise(model: ModelProto) -> int:
    """Rewrite each product of tokens with a weight matrix, and return how many there were."""
    graph = model.graph
    matrices = {tensor.name: tensor for tensor in graph.initializer if len(tensor.dims) == 2}
    added: dict[str, np.ndarray | np.generic] = {
        "int8.last_axis": np.array([-1]),
        "int8.one": np.float32(1),
        "int8.step": np.float32(1 / 127),
        "int8.tiny": TINY,
        "int8.zero_point": np.uint8(128),
    }
    nodes, count = [], 0
    for node in graph.node:
        if node.op_type != "MatMul" or (name := node.input[1]) not in matrices:
            nodes.append(node)
            continue
        weights = numpy_helper.to_array(matrices[name])
        added[f"{name}.scale"] = scale = np.abs(weights).max(0) / 127 + TINY
        added[f"{name}.int8"] = np.round(weights / scale).astype(np.int8)
        nodes += _product(node.input[0], name, node.output[0])
        count += 1
    del graph.node[:]
    graph.node.extend(nodes)
    still_used = {name for node in nodes for name in node.input}
    for i in reversed(range(len(graph.initializer))):
        if (name := graph.initializer[i].name) in matrices and name not in still_used:
            del graph.initializer[i]
    graph.initializer.extend(numpy_helper.from_array(np.asarray(a), n) for n, a in added.items())
    model.opset_import.append(helper.make_opsetid(RUNTIME_OPERATORS, 1))
    return count


def one_layer(weights: np.ndarray) -> bytes:
    """A model of x @ weights alone, in 8 bits."""
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, None]) for name in "xy")
    product = helper.make_node("MatMul", ["x", "w"], ["y"])
    graph = helper.make_graph([product], "layer", [x], [y], [numpy_helper.from_array(weights, "w")])
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 18)])
    quantise(model)
    return model.SerializeToString()


def _product(x: str, weights: str, y: str) -> list[NodeProto]:
    node = helper.make_node
    return [
        node("Abs", [x], [f"{y}.sizes"]),
        node("ReduceMax", [f"{y}.sizes", "int8.last_axis"], [f"{y}.largest"]),
        node("Max", [f"{y}.largest", "int8.tiny"], [f"{y}.range"]),
        node("Mul", [f"{y}.range", "int8.step"], [f"{y}.scale"]),
        node("Div", [x, f"{y}.scale"], [f"{y}.steps"]),
        node("QuantizeLinear", [f"{y}.steps", "int8.one", "int8.zero_point"], [f"{y}.bytes"]),
        node(
            "MatMulIntegerToFloat",
            [f"{y}.bytes", f"{weights}.int8", "int8.one", f"{weights}.scale", "int8.zero_point"],
            [f"{y}.unscaled"],
            domain=RUNTIME_OPERATORS,
        ),
        node("Mul", [f"{y}.unscaled", f"{y}.scale"], [y]),
    ]
