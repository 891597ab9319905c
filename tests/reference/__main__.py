"""Writes those pages: `python -m tests.reference`."""

from tests.reference import commands, schemas

for module in (commands, schemas):
    module.PAGE.write_text(module.page(), "utf-8")
