from lending.fines import fine_for
from lending.loans import days_late
from lending.money import dollars


def return_notice(title, due, returned):
    late = days_late(due, returned)
    if not late:
        return f"{title}: thank you"
    return f"{title}: please pay {dollars(fine_for(late))}"
