def sitemap(origin, paths):
    return "\n".join(origin.rstrip("/") + path for path in sorted(paths))
