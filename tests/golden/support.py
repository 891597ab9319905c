import json

from tests.inprocess import call


def printed(*arguments):
    done = call(*arguments)
    assert done.exit_code == 0, done.stderr
    return done.stdout


def printed_json(*arguments):
    return json.loads(printed(*arguments, "--json"))


def records(text):
    return [json.loads(line) for line in text.splitlines()]
