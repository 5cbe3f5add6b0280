"""Plugins that bring a framework, an event loop or a way of writing tests."""

from support.plugins.contract import each_of
from support.plugins.scenarios import Plugin, Scenario

# The database is a file, so sessions that run at once must not share it. The transactional test empties it, and so must
# come after those of the later files, where pytest-django puts it.
DJANGO = Plugin(
    name="pytest-django",
    divisible=False,
    controller=True,
    also_installs=("django",),
    settings="DJANGO_SETTINGS_MODULE = shop.settings",
    files={
        "src/shop/settings.py": """
            INSTALLED_APPS = ["shop"]
            DATABASES = {
                "default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "live.db", "TEST": {"NAME": "test.db"}}
            }
            DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
            DEBUG = True
        """,
        "src/shop/models.py": """
            from django.db import models

            class Book(models.Model):
                title = models.TextField()
        """,
        "src/shop/migrations/__init__.py": "",
        "src/shop/migrations/0001_initial.py": """
            from django.db import migrations, models

            class Migration(migrations.Migration):
                operations = [
                    migrations.CreateModel(
                        "Book", [("id", models.AutoField(primary_key=True)), ("title", models.TextField())]
                    ),
                    migrations.RunSQL("INSERT INTO shop_book (title) VALUES ('Emma')"),
                ]
        """,
        "test_commits.py": """
            from shop.models import Book

            def test_commit(transactional_db):
                Book.objects.create(title="Sanditon")
                assert Book.objects.filter(title="Sanditon").count() == 1
        """,
        "test_stock.py": """
            from shop.models import Book

            def test_add(db):
                Book.objects.create(title="Persuasion")
                assert Book.objects.count() == 2

            def test_only_the_migrated_book(db, settings):
                assert [book.title for book in Book.objects.all()] == ["Emma"]
                assert not settings.DEBUG
        """,
    },
    passing=Scenario(passed=3),
    failing={
        "unmarked": Scenario(
            files={
                "test_commits.py": """
                    from shop.models import Book

                    def test_count():
                        Book.objects.count()
                """
            },
            passed=2,
            failed={"test_count": "Database access not allowed"},
        )
    },
)

ASYNCIO = Plugin(
    name="pytest-asyncio",
    settings="""
        asyncio_mode = auto
        asyncio_default_fixture_loop_scope = session
        asyncio_default_test_loop_scope = session
    """,
    files={
        "tests/conftest.py": """
            import asyncio
            import pytest

            @pytest.fixture(scope="session")
            async def till():
                async def serve():
                    while True:
                        (await orders.get()).set_result("paid")

                async def pay():
                    orders.put_nowait(receipt := loop.create_future())
                    return await receipt

                loop, orders = asyncio.get_running_loop(), asyncio.Queue()
                server = loop.create_task(serve())
                yield pay
                server.cancel()
        """,
        "test_pay.py": """
            async def test_pay(till):
                assert await till() == "paid"
        """,
        "test_queue.py": """
            import asyncio

            async def test_two_at_once(till):
                assert await asyncio.gather(till(), till()) == ["paid", "paid"]

            async def test_a_thread_wakes_the_loop(till):
                assert await asyncio.to_thread(sum, [1, 2]) == 3
        """,
    },
    passing=Scenario(passed=3),
    failing={
        "other-loop": Scenario(
            files={
                "test_pay.py": """
                    import pytest

                    @pytest.mark.asyncio(loop_scope="function")
                    async def test_pay(till):
                        await till()
                """
            },
            passed=2,
            failed={"test_pay": "attached to a different loop"},
        )
    },
)

ANYIO = Plugin(
    name="anyio",
    settings="anyio_mode = auto",
    files={
        "tests/conftest.py": """
            from contextvars import ContextVar
            import pytest

            @pytest.fixture(scope="session", params=[False, True], ids=["quiet", "debug"])
            def anyio_backend(request):
                return "asyncio", {"debug": request.param}

            @pytest.fixture(scope="session")
            async def customer(anyio_backend):
                name = ContextVar("customer")
                name.set("guest")
                yield name
        """,
        "test_context.py": """
            async def test_runs_in_the_task_of_the_fixture(customer):
                assert customer.get() == "guest"
        """,
        "test_threads.py": """
            import anyio.to_thread

            async def test_thread_has_the_context(customer):
                assert await anyio.to_thread.run_sync(customer.get) == "guest"
        """,
    },
    passing=Scenario(passed=4),
    failing={
        "task-raises": Scenario(
            files={
                "test_threads.py": """
                    import anyio

                    async def decline():
                        raise ValueError("declined")

                    async def test_group(customer):
                        async with anyio.create_task_group() as group:
                            group.start_soon(decline)
                """
            },
            passed=2,
            failed={"test_group[quiet]": "ValueError: declined", "test_group[debug]": "ValueError: declined"},
        )
    },
)

HYPOTHESIS = Plugin(
    name="hypothesis",
    settings="addopts = --hypothesis-profile=few --hypothesis-seed=3",
    files={
        "tests/conftest.py": """
            from hypothesis import HealthCheck, Phase, settings

            settings.register_profile(
                "few",
                max_examples=5,
                deadline=None,
                phases=[Phase.reuse, Phase.generate, Phase.shrink],
                suppress_health_check=[HealthCheck.too_slow],
            )
        """,
        "test_discount.py": """
            from hypothesis import given, strategies
            from shop import discount

            @given(strategies.booleans())
            def test_never_negative(member):
                assert discount(member) >= 0
        """,
        "test_seed.py": """
            from hypothesis import given, strategies

            def test_the_profile_and_the_seed_hold(record_property):
                drawn = []

                @given(strategies.sampled_from(range(100)))
                def draw(price):
                    drawn.append(price)

                draw()
                assert len(drawn) == 5
                record_property("drawn", drawn)
        """,
    },
    passing=Scenario(passed=2),
    failing={
        "falsified": Scenario(
            files={
                "test_discount.py": """
                    from hypothesis import given, strategies

                    @given(strategies.sampled_from(range(100)))
                    def test_cheap(price):
                        assert price < 7
                """
            },
            passed=1,
            failed={"test_cheap": "assert 7 < 7"},
        )
    },
)

BDD = Plugin(
    name="pytest-bdd",
    settings="bdd_features_base_dir = features",
    files={
        "features/members.feature": """
            Feature: Members
              Scenario Outline: Discount
                Given a <customer>
                Then the discount is <percent>

                Examples:
                  | customer | percent |
                  | member   | 10      |
                  | guest    | 0       |
        """,
        "features/guests.feature": """
            Feature: Guests
              Scenario: Full price
                Given a guest
                Then the discount is 0
        """,
        "tests/conftest.py": """
            from pytest_bdd import given, parsers, then
            from shop import discount

            @given(parsers.parse("a {customer}"), target_fixture="member")
            def a_customer(customer):
                return customer == "member"

            @then(parsers.parse("the discount is {percent:d}"))
            def the_discount(member, percent):
                assert discount(member) == percent
        """,
        "test_members.py": """
            from pytest_bdd import scenarios

            scenarios("members.feature")
        """,
        "test_guests.py": """
            from pytest_bdd import scenarios

            scenarios("guests.feature")
        """,
    },
    passing=Scenario(passed=3),
    failing={
        "unknown-step": Scenario(
            files={
                "features/guests.feature": """
                    Feature: Guests
                      Scenario: Full price
                        Given a guest
                        Then the receipt is printed
                """
            },
            passed=2,
            failed={"test_full_price": "Step definition is not found"},
        )
    },
)


@each_of(DJANGO, ASYNCIO, ANYIO, HYPOTHESIS, BDD)
def test_tiercel_equals_pytest(contract):
    contract.check()
