"""Which command runs a project's tests."""

import pytest

from edgekit.code import testcommand

SCRIPT = '{"scripts": {"test": "vitest"}}'
CASE = "class T(unittest.TestCase): ..."


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"tests/test_a.py": CASE}, "python -m unittest discover -s tests"),
        ({"test/test_a.py": CASE, "test/__init__.py": ""}, "python -m unittest"),
        ({"tests.py": CASE}, "python -m unittest"),
        ({"package.json": SCRIPT, "package-lock.json": ""}, "npm test"),
        ({"package.json": SCRIPT, "pnpm-lock.yaml": ""}, "pnpm test"),
        ({"package.json": SCRIPT, "yarn.lock": ""}, "yarn test"),
        ({"package.json": SCRIPT[:-1] + ', "packageManager": "yarn@4.1.0"}'}, "yarn test"),
        ({"package.json": SCRIPT[:-1] + ', "packageManager": "rm -rf @"}'}, "npm test"),
        ({"package.json": SCRIPT, "scripts/test_a.py": CASE}, "npm test"),
        ({"package.json": SCRIPT, "pyproject.toml": "", "test_a.py": CASE}, "python -m unittest"),
        ({"package.json": '{"scripts": {"test": "echo Error: no test specified"}}'}, None),
        ({"package.json": "[1, {"}, None),
        ({"Makefile": "all:\ncheck test: all\n"}, "make test"),
        ({"makefile": ".PHONY: test\ncheck:: all\n"}, "make check"),
        ({"GNUmakefile": "test := 1\ntest ::= 2\n\ttest: x\n", "Makefile": "test:\n"}, None),
        ({"CMakeLists.txt": "add_subdirectory(t)", "t/CMakeLists.txt": "ADD_TEST (NAME a)"}, "cmake -S"),
        ({"CMakeLists.txt": "project(a)"}, None),
        ({"Cargo.toml": "[workspace]", "Makefile": "test:"}, "cargo test --no-fail-fast --workspace"),
        ({"manage.py": "import django", "polls/tests.py": CASE}, "python manage.py test"),
        ({"tests/test_a.py": CASE, "scripts/test.py": ""}, "python -m unittest discover -s tests"),
        ({"tests/a_test.py": CASE}, "python -m unittest discover -s tests -p '*test*.py'"),
        ({"Cargo.toml": "", "requirements.txt": "", "scripts/test_gen.py": CASE}, "cargo test"),
        ({"go.work": ""}, "go test $(go list -m"),
        ({"go.mod": ""}, "go test ./..."),
        ({"pom.xml": ""}, "mvn --offline"),
        ({"pom.xml": "", "mvnw": ""}, "./mvnw --offline"),
        ({"build.gradle.kts": "", "gradlew": ""}, "./gradlew --offline"),
        ({"settings.gradle": ""}, "gradle --offline"),
    ],
)
def test_each_kind_of_project(files, command):
    found, why = testcommand.detect(testcommand.ProjectFiles(files, lambda name: files.get(name, ""), has_pytest=False))
    assert found.startswith(command) if command else (found, why) == (None, testcommand.NO_TESTS)
