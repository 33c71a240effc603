"""PostgreSQL through a relay that fails, a standby, and PgBouncer."""

import asyncio
import contextlib
import os
import re
import selectors
import shutil
import socket
import subprocess
import threading
from contextlib import closing
from urllib.parse import urlencode

import pytest

from support.stores import execute, fresh_postgres_schema, opened, queued, until
from turnfold import Agent, AsyncConversation
from turnfold.adapters import StoreError, open_store
from turnfold.adapters.stores.opening import close_lingering, lease
from turnfold.testing import ScriptedModel

psycopg = pytest.importorskip("psycopg")
run = asyncio.run


def through(url, port):
    given = psycopg.conninfo.conninfo_to_dict(url) | {"host": "127.0.0.1", "port": port}
    return f"postgresql://?{urlencode(given)}"


class Network:
    """A TCP relay whose `state` is up, down (it hangs up) or silent (it passes nothing on)."""

    def __init__(self, url):
        with psycopg.connect(url) as db:
            self._server = db.info.host, db.info.port
        if self._server[0].startswith("/"):
            pytest.skip("the test server is not reached by TCP")
        self.state, self.sessions = "up", 0
        self._door = socket.create_server(("127.0.0.1", 0))
        self.url = through(url, self._door.getsockname()[1])
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError), self._door:
            while self.state != "closed":
                client, _ = self._door.accept()
                self.sessions += 1
                threading.Thread(target=self._relay, args=(client,), daemon=True).start()

    def _relay(self, client):
        with (
            contextlib.suppress(OSError),
            client,
            socket.create_connection(self._server) as server,
            selectors.DefaultSelector() as selector,
        ):
            selector.register(client, selectors.EVENT_READ, server)
            selector.register(server, selectors.EVENT_READ, client)
            while self.state in ("up", "silent"):
                for ready, _ in selector.select(0.01):
                    if not (data := ready.fileobj.recv(65536)):
                        return
                    if self.state == "up":
                        ready.data.sendall(data)

    def close(self):
        self.state = "closed"
        socket.create_connection(self._door.getsockname()).close()


@pytest.fixture
def network(postgres_url):
    with closing(Network(postgres_url)) as network:
        yield network
        close_lingering()


def test_requests_share_their_connections_but_not_their_locks(network):
    async def request(n):
        store, release = lease(network.url)
        stop = store.watch(str(n), lambda length: None)
        assert await store.try_lock(str(n)) and await store.append(str(n), [opened()])
        stop()
        release()

    async def scenario():
        threads = threading.active_count()
        for n in range(30):
            await request(n)
        assert network.sessions <= 5
        assert threading.active_count() < threads + 20
        with closing(open_store(network.url)) as rival:
            await until(lambda: rival.try_lock("29"))

    run(scenario())


def test_a_new_store_waits_for_a_server_that_has_answered_before(network):
    async def scenario():
        with closing(open_store(network.url)) as first:
            await first.append("a", [opened()])
        network.state = "down"
        asyncio.get_running_loop().call_later(0.5, setattr, network, "state", "up")
        with closing(open_store(network.url)) as store:
            work = store.read("a"), store.try_lock("a"), store.append("b", [opened()])
            assert await asyncio.gather(*work) == [[opened()], True, True]

    run(scenario())


def test_a_silent_server_meets_a_deadline(network):
    async def scenario():
        with closing(open_store(f"{network.url}&reply_timeout=1")) as store:
            await store.append("a", [opened()])
            await store.try_lock("a")
            network.state = "silent"
            unlock = asyncio.create_task(store.unlock("a"))
            with pytest.raises(StoreError, match="no answer in 1 s") as raised:
                await store.append("a", [queued(2)])
            assert raised.value.transient
            await unlock
            network.state = "up"
            assert await store.append("a", [queued(2)])
            await until(lambda: store.try_lock("a"))

    run(scenario())


def test_a_session_that_cannot_write_is_dropped_or_never_made(postgres_url):
    with closing(open_store(postgres_url)) as store:
        run(store.append("a", [opened()]))
        # To its client, this session now looks like a standby's.
        store._server.call(lambda db: db.execute("SET default_transaction_read_only = on"))
        assert run(store.append("a", [queued(2)]))
    standby = postgres_url.replace("options=", "options=-cdefault_transaction_read_only%3Don%20")
    with closing(open_store(standby)) as store, pytest.raises(StoreError, match="read-only"):
        store.close()  # so that it does not wait for a promotion
        run(store.try_lock("a"))


def test_tables_that_were_dropped_under_a_pool_are_made_again(postgres_url):
    with closing(open_store(postgres_url)) as store:
        run(store.append("a", [opened()]))
        with psycopg.connect(postgres_url) as db:
            [(schema,)] = db.execute("SELECT current_schema()")
            db.execute(f"DROP SCHEMA {schema} CASCADE; CREATE SCHEMA {schema}")
        assert run(store.read("a")) == []


@pytest.fixture
def pgbouncer(postgres_url, tmp_path, request):
    if not (program := shutil.which("pgbouncer")):
        pytest.skip("pgbouncer is not installed")
    with psycopg.connect(postgres_url) as db, socket.create_server(("127.0.0.1", 0)) as spare:
        port, [(schema,)] = spare.getsockname()[1], db.execute("SELECT current_schema()")
        server = f"host={db.info.host} port={db.info.port} dbname={db.info.dbname}"
        server += f" user={db.info.user}" + f" password={db.info.password}" * bool(db.info.password)
    (settings := tmp_path / "pgbouncer.ini").write_text(
        f"[databases]\ndb = {server} connect_query='SET search_path = {schema}'\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = any\npool_mode = {request.param}\nserver_reset_query =\n"
        "default_pool_size = 5\n"
    )
    user = ["-u", "nobody"] if os.geteuid() == 0 else []
    with subprocess.Popen([program, "-q", *user, settings]) as process:

        def is_listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            run(until(is_listening))
            yield f"postgresql://any@127.0.0.1:{port}/db"
        finally:
            process.kill()


@pytest.mark.parametrize("pgbouncer", ["transaction", "statement"], indirect=True)
def test_a_pooler_that_shares_sessions_is_named_before_any_lock_is_taken(pgbouncer, postgres_url):
    with closing(open_store(pgbouncer)) as store:
        for attempt in (store.try_lock("a"), store.read("a")):
            with pytest.raises(StoreError, match="PgBouncer in transaction mode") as raised:
                run(attempt)
            assert not raised.value.transient
    with closing(open_store(postgres_url)) as direct:
        assert run(direct.try_lock("a"))


@pytest.mark.parametrize("pgbouncer", ["session"], indirect=True)
def test_a_pooler_in_session_mode_works(pgbouncer):
    with closing(open_store(pgbouncer)) as store:
        assert run(store.try_lock("a"))
        assert all(run(store.append("a", [queued(seq)])) for seq in range(1, 10))


@pytest.mark.parametrize("pgbouncer", ["session"], indirect=True)
def test_a_small_pool_and_a_schema_can_be_set_up_through_a_pooler(pgbouncer):
    async def turn(store, id):
        agent = Agent(ScriptedModel(["Hello."]), name="shop")
        async with AsyncConversation(agent, id=id, store=store) as chat:
            return [each async for each in chat.stream_message("Hi")][-1].unwrap().content

    async def scenario(store):
        store.watch_live("0", lambda *_: None)
        return await asyncio.gather(*(turn(store, str(n)) for n in range(20)))

    with fresh_postgres_schema() as direct:
        options = re.search(r"options=[^&]*", direct)[0]
        with closing(open_store(f"{pgbouncer}?pool_size=5&{options}")) as store:
            assert run(scenario(store)) == ["Hello."] * 20
        assert execute(direct, "SELECT count(*) FROM turnfold_logs") == [(20,)]
