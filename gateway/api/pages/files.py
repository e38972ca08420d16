"""Serves each page's static folder."""

from mimetypes import guess_type
from pathlib import Path

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse

PAGES = {"/": "playground", "/console": "console", "/docs": "docs"}
FOLDERS = (*PAGES.values(), "shared", "vendor")
HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


def is_public(path: str) -> bool:
    """These are the same on every server, and a browser needs them before it is given a key."""
    folders = tuple(f"/{folder}/" for folder in FOLDERS)
    return path in (*PAGES, "/openapi.json") or path.startswith(folders)


def routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)
    for folder in FOLDERS:
        _add_folder(router, folder)
    return router


def _add_folder(router: APIRouter, folder: str) -> None:
    static = Path(__file__).parent / folder / "static"
    files = {path.name.removesuffix(".gz"): path for path in static.iterdir()}

    @router.get(f"/{folder}/{{name}}")
    async def file(name: str) -> FileResponse:
        if name not in files:
            raise HTTPException(404)
        packed = {"content-encoding": "gzip"} if files[name].suffix == ".gz" else {}
        return FileResponse(files[name], headers=HEADERS | packed, media_type=guess_type(name)[0])

    async def page() -> FileResponse:
        return await file("index.html")

    for path, name in PAGES.items():
        if name == folder:
            router.get(path)(page)
