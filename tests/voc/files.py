"""Small annotation files, written on the spot."""

from xml.sax.saxutils import escape


def obj(name="dog", box=(11, 21, 51, 41), extra=""):
    tags = zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
    corners = "".join(f"<{tag}>{value}</{tag}>" for tag, value in tags)
    return f"<object><name>{escape(name)}</name>{extra}<bndbox>{corners}</bndbox></object>"


def hard(name="dog", box=(11, 21, 51, 41)):
    return obj(name, box, "<difficult>1</difficult>")


def xml(*objects, size=(100, 50), filename=None):
    head = f"<filename>{filename}</filename>" if filename else ""
    if size:
        head += f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>{head}{''.join(objects)}</annotation>"


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_root(root, **files):
    for stem, content in files.items():
        write(root / "Annotations" / f"{stem}.xml", content)
    return root
