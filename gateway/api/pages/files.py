"""Serves each page's static folder."""

from pathlib import Path

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse

PAGES = {"/": "playground", "/console": "console"}
FOLDERS = (*PAGES.values(), "shared")
HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


def is_public(path: str) -> bool:
    """The files hold no data, and a browser must load them before it can be given a key."""
    return path in PAGES or path.startswith(tuple(f"/{folder}/" for folder in FOLDERS))


def routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)
    for folder in FOLDERS:
        _add_folder(router, folder)
    return router


def _add_folder(router: APIRouter, folder: str) -> None:
    files = {path.name: path for path in (Path(__file__).parent / folder / "static").iterdir()}

    @router.get(f"/{folder}/{{name}}")
    async def file(name: str) -> FileResponse:
        if name not in files:
            raise HTTPException(404)
        return FileResponse(files[name], headers=HEADERS)

    async def page() -> FileResponse:
        return await file("index.html")

    for path in (path for path, name in PAGES.items() if name == folder):
        router.get(path)(page)
