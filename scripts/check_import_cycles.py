"""Fail if a file of the package is in an import cycle, counting lazy and type-only imports."""

import graphlib
import sys

import grimp

graph = grimp.build_graph("gsa_widgets", cache_dir=None)
imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
try:
    graphlib.TopologicalSorter(imports).prepare()
except graphlib.CycleError as error:
    sys.exit(f"Import cycle: {' -> '.join(reversed(error.args[1]))}")
