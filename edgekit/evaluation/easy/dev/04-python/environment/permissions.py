def can_edit(user, owner, admins):
    """A document may be edited by its owner, and by any admin."""
    is_owner = user == owner
    is_admin = user in admins
    return is_owner and is_admin
