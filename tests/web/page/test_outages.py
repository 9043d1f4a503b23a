"""Backends, outages, and a team's server behind nginx."""

import asyncio
import json
import re
import signal
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.harness import Agent, cli, contents
from tests.servers.postgres import postgres_server
from tests.servers.process import Server, free_port, listening, program
from tests.web.harness import Api, bearer, http_server, new_token, process
from tests.web.page.driving import button, enter, expect, rows, save_all

TEAM_DOC = Path(__file__).parents[3] / "docs" / "team.md"


@pytest.fixture
def postgres():
    pytest.importorskip("asyncpg", reason="install the `postgres` extra")
    with postgres_server() as server:
        yield server


def configure(home, **config):
    (home / ".hanzo" / "hanzo_config.json").write_text(json.dumps({"embedding": {"enabled": False}, **config}))


def sql(server, statements):
    subprocess.run([program("psql"), "-Xq", server.url, "-c", statements], check=True)


# A mirror that takes only as many records as `room` says, so that its copy can be watched.
SLOW_MIRROR = """
    CREATE TABLE public.room AS SELECT 0 AS most;
    CREATE FUNCTION public.wait_for_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        WHILE NEW.doc > (SELECT most FROM public.room) LOOP PERFORM pg_sleep(0.05); END LOOP;
        RETURN NEW;
    END $$;
    CREATE TRIGGER slow BEFORE INSERT ON hanzo_recall.recall_records
        FOR EACH ROW EXECUTE FUNCTION public.wait_for_room()
"""


def test_a_mirror_is_enabled_fills_and_goes_down_before_ones_eyes(page, home, postgres):
    configure(home, backend_configs={"postgres": {"url": postgres.url}})
    cli("remember", "worth a second copy")
    with process("ui", "--no-open") as (_, link, _):
        page.goto(f"{link}&view=backends")
        button(page.get_by_role("region", name="redis"), "Enable").click()
        expect(page.get_by_role("dialog")).to_contain_text("hanzo-recall enable redis --install --set url=")
        page.keyboard.press("Escape")
        mirror = page.get_by_role("region", name="postgres")
        mirror.get_by_role("button", name="Enable").click()
        expect(mirror).to_contain_text(re.compile(r"mirrorHealthy.*Memories1Changes behind0"))

        button(mirror, "Disable").click()
        expect(mirror.locator(".role")).to_have_text("off")
        save_all(Api(link.partition("/#")[0], page.evaluate("sessionStorage.token")), map("note {}".format, range(300)))
        sql(postgres, SLOW_MIRROR)
        button(mirror, "Enable").click()
        for room, left in (0, 300), (250, 100):
            sql(postgres, f"UPDATE public.room SET most = {room}")
            expect(mirror.get_by_role("progressbar", name=f"{left} left to copy")).to_be_visible()
            assert mirror.locator("progress").evaluate("bar => [bar.value, bar.max]") == [300 - left, 300]
        sql(postgres, "UPDATE public.room SET most = 1000")
        expect(mirror).to_contain_text(re.compile(r"mirrorHealthy.*Memories301Changes behind0"))
        postgres.kill()
        expect(mirror.locator(".health")).to_have_text("Down")


def test_disabling_a_scope_owner_asks_first(page, home, postgres):
    owner = {"postgres": {"url": postgres.url, "scopes": ["team/*"]}}
    configure(home, enabled_backends=["sqlite", "postgres"], backend_configs=owner)
    cli("remember", "the team's", "--scope", "team/web")
    with process("ui", "--no-open") as (_, link, _):
        page.goto(f"{link}&view=backends")
        for answer, role in ("Cancel", "owner"), ("Disable", "off"):
            button(page, "Disable").click()
            expect(page.get_by_role("dialog")).to_contain_text("It holds team/*: 1 memory")
            button(page.get_by_role("dialog"), answer).click()
            expect(page.get_by_role("region", name="postgres").locator(".role")).to_have_text(role)


def test_a_stopped_primary_is_named_and_signs_nobody_out(page, home, postgres):
    configure(home, enabled_backends=["postgres"], backend_configs={"postgres": {"url": postgres.url}})
    token = new_token("admin", "--admin")
    with http_server() as url:
        enter(page, Api(url, token), "view=backends")
        health = page.get_by_role("region", name="postgres").locator(".health")
        postgres.kill()
        expect(health).to_have_text("Down")
        expect(page.locator("#outage")).to_contain_text("storage did not answer")
        page.reload()
        expect(page.get_by_text("storage did not answer")).to_be_visible()
        expect(page.get_by_label("Token")).to_have_count(0)
        postgres.start()
        expect(health).to_have_text("Healthy")


def test_a_paused_server_is_named_and_the_save_goes_through_after(page):
    with process("ui", "--no-open") as (server, link, _):
        page.goto(f"{link}&view=backends&id=new")
        page.get_by_label("Content").fill("saved across a pause")
        expect(page.locator(".health")).to_have_text("Healthy")
        server.send_signal(signal.SIGSTOP)
        button(page, "Save").click()
        expect(button(page, "Saving…")).to_be_visible()
        expect(page.locator("#outage")).to_contain_text("not answering")
        expect(page.locator(".health")).to_have_text("Unknown")
        server.send_signal(signal.SIGCONT)
        expect(page.locator(".whole")).to_have_text("saved across a pause")
        expect(page.locator(".health")).to_have_text("Healthy")
        expect(page.locator("#outage")).to_be_empty()


@contextmanager
def nginx(folder, urls):
    """The docs' own config, with only its ports and files changed. Yields its address and its certificate."""
    port, certificate, key = free_port(), folder / "cert.pem", folder / "key.pem"
    request = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=test"]
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([program("openssl"), *request, *files], check=True, capture_output=True)
    site = re.search(r"```nginx\n(.*?)```", TEAM_DOC.read_text(), re.DOTALL)[1]
    for documented, ours in {
        "127.0.0.1:7373": urls[0].removeprefix("http://"),
        "127.0.0.1:7374": urls[1].removeprefix("http://"),
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/ssl/memory.example.com.pem": certificate,
        "/etc/ssl/memory.example.com.key": key,
    }.items():
        assert documented in site
        site = site.replace(documented, str(ours))
    scratch = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    # Run as root, it looks up its user and group, and not every system has a group `nobody`.
    main = f"user {folder.owner()} {folder.group()}; daemon off; master_process off; pid nginx.pid; events {{}}"
    (folder / "nginx.conf").write_text(f"{main} http {{ access_log off; {scratch} {site} }}")
    command = [program("nginx"), "-p", folder, "-e", "stderr", "-c", "nginx.conf"]
    with Server(command, folder, f"https://127.0.0.1:{port}", lambda: listening(port)) as proxy:
        yield proxy.url, certificate


def test_an_agent_and_a_person_work_on_one_memory_behind_nginx(page, tmp_path):
    bot, person = new_token("bot", "--write", "team/*"), new_token("person", "--write", "team/*")
    with (
        http_server() as one,
        process("serve", "--http", "--port", 0) as (second, two, _),
        nginx(tmp_path, [one, two]) as (url, certificate),
    ):

        async def call(tool, arguments):
            trusted = ssl.create_default_context(cafile=certificate)
            async with (
                httpx2.AsyncClient(headers=bearer(bot), verify=trusted, trust_env=False, timeout=60) as http,
                Client(streamable_http_client(f"{url}/mcp", http_client=http)) as client,
            ):
                return await Agent(client).call(tool, **arguments)

        def agent(tool, **arguments):
            # In a thread, since Playwright has a loop running in this one.
            with ThreadPoolExecutor() as pool:
                return pool.submit(asyncio.run, call(tool, arguments)).result()

        enter(page, Api(url, person))
        note = agent("remember", content="Staging uses port 8081", scope="team/web")["id"]
        rows(page).click()
        button(page, "Edit").click()
        page.get_by_label("Content").fill("Staging uses port 8083")
        agent("update", id=note, content="Staging uses port 8082")
        second.terminate()
        second.wait()
        button(page, "Save").click()
        expect(page.locator(".conflict .notice")).to_contain_text("changed by bot")
        button(page, "Save mine").click()
        expect(page.locator(".step").first).to_contain_text("Edited by person")
        assert contents(agent("recall", query="staging port")) == ["Staging uses port 8083"]
