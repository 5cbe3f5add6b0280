"""A correct application that starts empty, and hands out ids in each of the usual ways. `python library.py PORT`

No id can be guessed. Each request is added to the file `requests`. `FAULTS` names the faults to plant.
"""

import os
import secrets
import sys
import threading
import traceback
import uuid
from collections import defaultdict

import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from pydantic import BaseModel, Field

api = FastAPI()
tables = defaultdict(dict)
FAULTS = os.environ.get("FAULTS", "").split()


class Named(BaseModel):
    name: str = Field(min_length=3)


class Book(BaseModel):
    title: str
    authorId: int
    tag_ids: list[uuid.UUID] = Field(min_length=1)


class Loan(BaseModel):
    book: int
    branch_id: int


@api.middleware("http")
async def journal(request: Request, serve):
    response = await serve(request)
    with open("requests", "a") as file:
        print(request.method, getattr(request.scope.get("route"), "path", "-"), response.status_code, file=file)
    return response


def add(table, key=None, **row):
    key = key or 10**9 + secrets.randbelow(10**9)
    if key in tables[table] or ("name" in row and any(old["name"] == row["name"] for old in tables[table].values())):
        raise HTTPException(409)
    tables[table][key] = row
    return key


def find(table, key):
    if key not in tables[table]:
        raise HTTPException(404)
    return tables[table][key]


def remove(table, key, **children):
    find(table, key)
    assert not any(row[field] == key for child, field in children.items() for row in tables[child].values())
    del tables[table][key]


def readable(path, table, kind=int, **children):
    """Adds GET and DELETE for one row."""

    def key(request):
        try:
            return kind(*request.path_params.values())
        except ValueError:
            raise HTTPException(404) from None

    name, schema = path.partition("{")[2].partition("}")[0], {"type": "integer" if kind is int else "string"}
    described = {"parameters": [{"name": name, "in": "path", "required": True, "schema": schema}]}

    @api.get(path, openapi_extra=described, operation_id=f"read_{table}")
    def read(request: Request):
        row = find(f"lost {table}" if f"lose-{table}" in FAULTS else table, key(request))
        if f"crash-{table}" in FAULTS:
            raise RuntimeError(f"cannot show {table} with {os.environ['DB_PASSWORD']}")
        return row

    @api.delete(path, openapi_extra=described, operation_id=f"delete_{table}")
    def delete(request: Request):
        remove(table, key(request), **children)


@api.post("/authors/", status_code=201)
def add_author(author: Named):
    assert "crash-creating" not in FAULTS, "no room for authors"
    return {"request_id": "r-1", "data": {"id": add("authors", name=author.name), "agent": {"id": 7}}}


@api.post("/tags")
def add_tag(tag: Named):
    return {"id": 5, "uuid": add("tags", str(uuid.uuid4()), name=tag.name)}


@api.post("/books", status_code=201)
def add_book(book: Book):
    find("authors", book.authorId), [find("tags", str(tag)) for tag in book.tag_ids]
    return {"bookId": add("books", **book.model_dump())}


@api.get("/books")
def list_books() -> list[Book]:
    return [{} if "crash-list" in FAULTS else row for row in tables["books"].values()]


@api.put("/books/{book_id}")
def replace_book(book_id: int, book: Book):
    find("authors", book.authorId)
    find("books", book_id).update(book.model_dump())


@api.post("/books/{id}/chapters", status_code=201)
def add_chapter(id: int, chapter: Named, response: Response):
    find("books", id)
    response.headers["Location"] = f"/books/{id}/chapters/{add('chapters', book=id)}"


@api.get("/books/{book_id}/chapters/{number}")
def read_chapter(book_id: int, number: int):
    if find("chapters", number)["book"] != book_id:
        raise HTTPException(404)


@api.delete("/books/{book_id}/chapters/{number}")
def delete_chapter(book_id: int, number: int):
    read_chapter(book_id, number)
    remove("chapters", number)


@api.get("/branches")
def list_branches():
    return {"count": 1, "results": [{"id": 918273645}]}


LINK = {"operationId": "read_loans", "parameters": {"ticket": "$response.body#/receipt/0/stub"}}


@api.post("/borrow", responses={200: {"links": {"loan": LINK}}})
def borrow(loan: Loan):
    find("books", loan.book)
    if loan.branch_id != 918273645:
        raise HTTPException(404)
    return {"receipt": [{"stub": add("loans")}]}


@api.get("/tickets/{ticket}", operation_id="read_loans")
def read_loan(ticket: int):
    return find("loans", ticket)


@api.post("/posts")
def add_post(post: Named):
    return {"post": {"pk": 3, "slug": add("posts", secrets.token_hex(), name=post.name)}}


@api.patch("/posts/{slug}")
def rename_post(slug: str, post: Named):
    find("posts", slug)
    tables["posts"][secrets.token_hex()] = tables["posts"].pop(slug)


@api.get("/posts/{slug}/cover")
def read_cover(slug: str):
    raise HTTPException(404)


TEXT = {"content": {"application/json": {"schema": Named.model_json_schema()}}}


@api.put("/posts/{slug}", openapi_extra={"requestBody": TEXT})
async def replace_post(slug: str, request: Request):
    """As Django does, it looks for the row before it reads the body."""
    find("posts", slug)
    try:
        "lax" in FAULTS or Named.model_validate_json(await request.body())
    except ValueError:
        raise HTTPException(400) from None


@api.post("/members", status_code=204)
def add_member(member: Named):
    add("members", member.name)


@api.post("/shelves")
def add_shelf(shelf: Named):
    add("shelves", name=shelf.name)
    return {"ok": True}


@api.get("/shelves")
def list_shelves():
    return [{"id": key, **row} for key, row in tables["shelves"].items()]


@api.put("/settings/{key}", status_code=201)
def put_setting(key: str, setting: Named):
    tables["settings"][key] = {}


@api.post("/wipe", include_in_schema=False)
def wipe():
    tables.clear()


@api.get("/late")
def late():
    try:
        assert "late" not in FAULTS, "logged after the answer"
    except AssertionError:
        threading.Timer(0.7, print, [traceback.format_exc()]).start()
        raise HTTPException(500) from None


readable("/authors/{id}/", "authors", books="authorId")
readable("/books/{book_id}", "books", chapters="book")
readable("/tags/{tag}", "tags", str)
readable("/posts/{slug}", "posts", str)
readable("/members/{name}", "members", str)
readable("/shelves/{shelfId}", "shelves")
readable("/settings/{key}", "settings", str)
uvicorn.run(api, host="127.0.0.1", port=int(sys.argv[1]))
