from edgekit.agent.guided.sources import CodePiece, Source, Sources
from edgekit.agent.tools.tree import FileTree
from tests.evaluation.support import write_files

UNITTEST = "python -m unittest"
MEDIAN = "def median(values):\n    ordered = sorted(values)\n    middle = len(ordered) // 2\n    return {}"


def answer(code, language=""):
    return f"That is wrong.\n\n```{language}\n{code}\n```"


def median(returned):
    return answer(MEDIAN.format(returned))


RIGHT = median("(ordered[middle] + ordered[~middle]) / 2")
WRONG = median("ordered[middle] * 1")


def write(folder, files):
    write_files(folder, files)
    return Sources(FileTree(folder, folder))


def piece(path, text, name=None):
    source = Source(path, text.encode())
    return CodePiece.of(source, next(one for one in source.definitions if one.name == name) if name else None)


def unit_test(imports, *checks):
    methods = "".join(f"    def test_{at}(self):\n        {check}\n\n" for at, check in enumerate(checks))
    return f"import unittest\n{imports}\n\n\nclass Tests(unittest.TestCase):\n{methods}"
