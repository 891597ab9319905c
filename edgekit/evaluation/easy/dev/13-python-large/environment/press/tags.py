def parse_tags(line):
    names = {name.strip().lower() for name in line.split(",")}
    return sorted(names - {""})
