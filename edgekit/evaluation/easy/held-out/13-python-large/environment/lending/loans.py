from lending.dates import add_days, days_between

LOAN_DAYS = 14


def due_date(borrowed):
    return add_days(borrowed, LOAN_DAYS)


def days_late(due, returned):
    return max(0, days_between(due, returned))
