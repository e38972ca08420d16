import base64
import io

from PIL import Image


def image_file(picture=None, kind="PNG", **options):
    (picture or Image.new("RGB", (64, 64), "red")).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def data_url(data):
    return f"data:image/png;base64,{base64.b64encode(data).decode()}"


def image_part(source, **fields):
    url = source if isinstance(source, str) else data_url(source)
    return {"type": "image_url", "image_url": {"url": url, **fields}}
