"""The library's modules form no cycle, also through imports inside functions or for types."""

from graphlib import TopologicalSorter

import grimp


def test_no_module_imports_itself_through_others():
    graph = grimp.build_graph("recap_lib", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    order = [*TopologicalSorter(imports).static_order()]  # a CycleError names the modules
    assert order.index("recap_lib.core.step") < order.index("recap_lib.cli")
