"""The names that a shell can complete. Little is imported or read, since the user is waiting at a key."""


def of_models() -> list[str]:
    from edgekit.model import catalog, store

    return [*(model.name for model in store.all_models() if model.place != "elsewhere"), *catalog.entries()]


def of_profiles() -> list[str]:
    from edgekit.profiles import library

    return [*library.user_files(), *library.builtin_profiles()]


def of_sessions() -> list[str]:
    from edgekit.session.store.folder import SessionFolder

    return [*(folder.name for folder in reversed(SessionFolder.all()) if folder.log.exists()), "last"]
