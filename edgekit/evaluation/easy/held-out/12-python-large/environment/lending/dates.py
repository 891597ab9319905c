from datetime import date, timedelta


def add_days(day, count):
    start = date.fromisoformat(day)
    end = start + timedelta(days=count)
    return end.isoformat()


def days_between(first, last):
    return (date.fromisoformat(last) - date.fromisoformat(first)).days
