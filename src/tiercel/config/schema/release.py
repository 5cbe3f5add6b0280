"""The tables of products, deploys and clients."""

from __future__ import annotations

from tiercel.config.schema.base import Section, Strings


class Product(Section, frozen=True):
    owns: Strings = ()
    pins: Strings = ()
    optional: bool = False


class Deploy(Section, frozen=True):
    product: str | None = None
    ships: Strings | None = None
    clients: Strings = ()
    publish: str | None = None
    publish_private: str | None = None


class Report(Section, frozen=True):
    id: str
    label: str | None = None
    suite: str | None = None
    path: str | None = None

    @property
    def title(self) -> str:
        return self.label or self.id

    @property
    def home(self) -> str:
        """Where an artifact holds it."""
        return f"docs/coverage/{self.id}"


class ApiDocs(Section, frozen=True):
    modules: Strings
    name: str | None = None
    readme: str | None = None


class OpenApi(Section, frozen=True):
    app: str | None = None
    file: str | None = None
    tags: Strings = ()


class Docs(Section, frozen=True):
    title: str | None = None
    canonical: bool = False
    api_docs: ApiDocs | None = None
    coverage: tuple[Report, ...] = ()
    references: Strings = ()
    views: Strings = ()
    openapi: OpenApi | None = None


class Client(Section, frozen=True):
    docs: Docs = Docs()
