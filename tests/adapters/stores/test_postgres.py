import asyncio
import signal
import socket
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from support.stores import fresh_postgres_schema, opened, queued, restore, until
from turnfold.adapters import StoreError, open_store

psycopg = pytest.importorskip("psycopg")
run = asyncio.run

OURS = (
    "FROM pg_stat_activity"
    " WHERE application_name = current_setting('application_name') AND pid <> pg_backend_pid()"
)


@pytest.fixture
def store(postgres_url):
    with closing(open_store(postgres_url)) as store:
        yield store


@pytest.fixture
def admin(postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        yield connection


def cut_connections(admin):
    pids = [pid for (pid,) in admin.execute(f"SELECT pid {OURS}")]
    for pid in pids:
        admin.execute("SELECT pg_terminate_backend(%s, 30000)", (pid,))


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("postgresql://ann:hunter2@{address}/db", "cannot connect"),
        ("postgres://ann:hunter%32%40@{address}/db", "cannot connect"),
        ("postgresql://{address}/db?user=ann&password=hunter2", "cannot connect"),
        ("postgresql://ann:x@hunter2@{address}/db", "malformed"),
        ("postgresql://ann:hunter2/x@{address}/db", "malformed"),
        ("postgresql://ann:1/hunter2@{address}/db", "malformed"),
        ("postgresql://ann:hunter2%zz@{address}/db", "malformed"),
        ("postgresql://ann:hunter2%ff@{address}/db", "malformed"),
        ("postgresql://ann:hunter2@[{address}/db", "malformed"),
        ("postgresql://ann:hunter2", "malformed"),
        ("postgresql://{address}/db?password=x&hunter2", "malformed"),
        ("postgresql://ann:hunter2@{address}/db?lock_lease=soon", "lock_lease"),
        ("postgresql://ann:hunter2@{address}/db?pool_size=0", "pool_size"),
        ("postgresql+psycopg://ann:hunter2@{address}/db", "starts with postgresql://"),
        ("postgresql:/ann:hunter2@{address}/db", "starts with postgresql://"),
        ("host=127.0.0.1 password=hunter2", "starts with postgresql://"),
    ],
)
def test_an_error_never_shows_the_password(url, words):
    with socket.socket() as deaf, pytest.raises(StoreError, match=words) as raised:
        deaf.bind(("127.0.0.1", 0))
        store = open_store(url.format(address=f"127.0.0.1:{deaf.getsockname()[1]}"))
        assert "hunter" not in repr(store)
        run(store.read("a"))
    assert "hunter" not in "".join(traceback.format_exception(raised.value))
    assert raised.value.transient == (words == "cannot connect")


def test_a_wrong_database_or_user_is_not_transient(postgres_url):
    for wrong in ("dbname=no_such_name", "user=no_such_name"):
        with pytest.raises(StoreError, match="no_such_name") as raised:
            run(open_store(f"{postgres_url}&{wrong}").read("a"))
        assert not raised.value.transient


def test_many_connections_create_the_schema_together(postgres_url):
    def first_use(n):
        with closing(open_store(postgres_url)) as store:
            return run(store.append(str(n), [opened()]))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(first_use, range(8)))


def test_a_newer_schema_is_refused(postgres_url, store, admin):
    run(store.append("a", [opened()]))
    admin.execute("UPDATE turnfold_version SET version = 4")
    with pytest.raises(StoreError, match="schema version 4") as raised:
        run(open_store(postgres_url).append("a", [queued(2)]))
    assert raised.value.kind == "unsupported_log"
    assert admin.execute("SELECT count(*) FROM turnfold_events").fetchone() == (1,)


def test_stores_in_two_schemas_share_no_lock(store):
    with fresh_postgres_schema() as url, closing(open_store(url)) as other:
        assert run(store.try_lock("a"))
        assert run(other.try_lock("a"))


def test_a_hosted_services_public_roles_get_nothing(postgres_url, admin):
    """The roles are the whole server's, so they are left there."""
    [(schema,)] = admin.execute("SELECT current_schema()")
    for role in ("anon", "authenticated"):
        with suppress(psycopg.errors.DuplicateObject, psycopg.errors.UniqueViolation):
            admin.execute(f"CREATE ROLE {role} NOLOGIN")
    for kind in ("TABLES", "SEQUENCES"):
        grant = f"GRANT ALL ON {kind} TO PUBLIC, anon, authenticated"
        admin.execute(f"ALTER DEFAULT PRIVILEGES IN SCHEMA {schema} {grant}")
    granted = """
        SELECT DISTINCT relname FROM pg_class, aclexplode(relacl)
        WHERE relnamespace = current_schema()::regnamespace AND grantee <> relowner
    """
    restore(postgres_url, 2)
    admin.execute("CREATE TABLE theirs ()")
    assert len(admin.execute(granted).fetchall()) == 10
    with closing(open_store(postgres_url)) as store:
        run(store.list_logs())
    assert admin.execute(granted).fetchall() == [("theirs",)]


@pytest.mark.parametrize(("option", "most"), [("", 8), ("&pool_size=4", 4)])
def test_many_busy_logs_share_a_few_connections(postgres_url, admin, option, most):
    store = open_store(postgres_url + option)

    async def work(id):
        store.watch(id, lambda length: None)
        return await store.try_lock(id) and await store.append(id, [opened()])

    async def scenario():
        assert all(await asyncio.gather(*(work(str(n)) for n in range(100))))
        assert admin.execute(f"SELECT count(*) {OURS}").fetchone()[0] <= most
        store.close()
        await until(lambda: admin.execute(f"SELECT count(*) {OURS}").fetchone() == (0,))

    run(scenario())


def test_after_losing_its_connections_it_goes_on_without_its_locks(postgres_url, store, admin):
    async def scenario():
        heard = []
        await store.append("a", [opened()])
        assert await store.try_lock("a")
        store.watch("a", heard.append)
        await until(lambda: heard)
        admin.execute("UPDATE turnfold_logs SET length = 7")  # growth that nobody announced
        cut_connections(admin)
        await until(lambda: 7 in heard)
        assert await store.append("b", [opened()])
        assert await store.try_lock("b")
        with closing(open_store(postgres_url)) as rival:
            assert await rival.try_lock("a")
            await store.unlock("a")
            assert not await store.try_lock("a")

    run(scenario())


def test_an_append_cut_off_half_way_is_transient(postgres_url, store, admin):
    async def scenario():
        await store.append("a", [opened()])
        with closing(psycopg.connect(postgres_url)) as blocker:
            blocker.execute("SELECT FROM turnfold_logs FOR UPDATE")
            append = asyncio.create_task(store.append("a", [queued(2)]))
            cut = f"SELECT pg_terminate_backend(pid) {OURS} AND wait_event_type = 'Lock'"
            await until(lambda: admin.execute(cut).rowcount)
            with pytest.raises(StoreError) as raised:
                await append
        assert raised.value.transient
        assert await store.append("a", [queued(2)])

    run(scenario())


def test_a_lease_is_renewed_until_its_holder_freezes(postgres_url, store, admin, store_process):
    async def scenario():
        body = "print(await store.try_lock('a')); input()"
        holder = store_process(f"{postgres_url}&lock_lease=2", body)
        assert holder.stdout.readline() == "True\n"
        outlived = f"SELECT {OURS} AND query_start > backend_start + interval '2 s'"
        await until(lambda: admin.execute(outlived).rowcount)
        assert not await store.try_lock("a")
        holder.send_signal(signal.SIGSTOP)
        await until(lambda: store.try_lock("a"))

    run(scenario())


def test_a_process_that_freezes_in_a_transaction_soon_holds_up_nobody(
    postgres_url, store, store_process
):
    body = """
from turnfold.adapters.stores import postgres, tables
postgres._SILENT_SECONDS = 0.3
def frozen(*_):
    print("frozen")
    os.kill(os.getpid(), 19)
tables.remove = frozen
await store.delete("a")
"""
    run(store.append("a", [opened()]))
    assert store_process(postgres_url, body).stdout.readline() == "frozen\n"
    assert run(store.append("a", [queued(2)]))


def test_an_append_may_be_larger_than_a_jsonb_value(store, admin):
    photo = "x" * (4 * 2**20 * 4 // 3)
    assert run(store.append("a", [queued(seq, photo) for seq in range(1, 53)]))
    [(size,)] = admin.execute("SELECT sum(octet_length(data)) FROM turnfold_events")
    assert size > 2**28
    assert run(store.read("a", 51)) == [queued(52, photo)]
